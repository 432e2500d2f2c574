#include "core/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace collectives {

bool Doorbell::sleepUnless(Condition ready, Duration limit) {
  const uint32_t seen = word_.fetch_or(kSleepers, std::memory_order_relaxed) | kSleepers;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (ready()) return true;
  const timespec timeout{limit / 1s, (limit % 1s) / 1ns};
  syscall(SYS_futex, &word_, FUTEX_WAIT, seen, &timeout, nullptr, 0);
  return false;
}

void Doorbell::wakeAll() {
  uint32_t seen = word_.load(std::memory_order_relaxed);
  // Adding one clears kSleepers and counts the ring. If this fails, another ringer has done it.
  if ((seen & kSleepers) != 0) word_.compare_exchange_strong(seen, seen + 1);
  syscall(SYS_futex, &word_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

}  // namespace collectives
