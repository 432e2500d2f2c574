// A ringer dies just as it would enter the kernel. The next ring must still wake the sleeper.
// Linked with --wrap=syscall.
#include "util/futex.h"

#include <atomic>
#include <cstdio>
#include <thread>

namespace {
thread_local bool dying = false;
std::atomic<int> calls{0};
}  // namespace

extern "C" long __real_syscall(long number, ...);
extern "C" long __wrap_syscall(long number, long a, long b, long c, long d, long e, long f) {
  ++calls;
  return dying ? 0 : __real_syscall(number, a, b, c, d, e, f);
}

int main() {
  using namespace collectives;
  Futex futex;
  std::atomic<bool> changed{false};
  std::thread sleeper([&] {
    const Instant start = Clock::now();
    futex.waitUnless([&] { return changed.load(); }, 10s);
    std::puts(Clock::now() - start < 10s ? "woken" : "overslept");
  });
  while (calls == 0) std::this_thread::yield();
  std::this_thread::sleep_for(50ms);

  dying = true;
  futex.notify();
  dying = false;
  changed = true;
  futex.notify();
  sleeper.join();
}
