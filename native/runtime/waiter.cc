#include "runtime/waiter.h"

#include <sched.h>

#include "runtime/task.h"
#include "util/spin.h"

namespace collectives {
namespace {

// A peer that takes this long is probably not running, and may be waiting for our core.
constexpr Duration kYieldAfter = 50us;

}  // namespace

bool Waiter::withinBudget(Instant now) {
  if (since_ == Instant{}) since_ = now;
  return now - since_ < budget_.total;
}

bool Waiter::waitForMemory(Futex& futex, FunctionRef<bool()> ready, bool oversubscribed) {
  // Often the first yield is enough, and then the clock is not worth reading.
  if (oversubscribed && sched_yield() == 0 && ready()) return true;
  const Instant start = Clock::now();
  for (Instant now = start; now - start < budget_.idle && withinBudget(now); now = Clock::now()) {
    const bool yielding = oversubscribed || now - start > kYieldAfter;
    if (yielding) sched_yield();
    for (int spins = yielding ? 1 : 16; spins > 0; --spins) {
      if (ready()) return true;
      cpuRelax();
    }
    throwIfFailed();
  }
  if (onCaller()) return false;
  while (!futex.waitUnless([&] { return failed() || ready(); }, kForever)) {
  }
  throwIfFailed();
  return true;
}

void Waiter::warn(const std::string& message) const {
  if (handler_ == nullptr) return;
  handler_->onWarning(message);
  handler_->wake();
}

void Waiter::block(const Executor::Wait& wait) {
  const auto over = [&] { return failed() || wait.ready(); };
  executor_->block({over, wait.busyFor, wait.polled});
  throwIfFailed();
}

}  // namespace collectives
