#include "util/futex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <ctime>

namespace collectives {

bool Futex::waitUnless(FunctionRef<bool()> ready, Duration limit) {
  const uint32_t seen = word_.fetch_or(kSleepers, std::memory_order_relaxed) | kSleepers;
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (ready()) return true;
  const timespec timeout{limit / 1s, (limit % 1s) / 1ns};
  syscall(SYS_futex, &word_, FUTEX_WAIT, seen, &timeout, nullptr, 0);
  return false;
}

// Adding one clears kSleepers and counts the notification. The kernel does that and wakes the
// sleepers in one step. If we did it in two, a process that was killed or stopped between them
// would leave sleepers that no later notification wakes. Two notifiers at once set kSleepers again,
// which only costs the next one a needless system call.
void Futex::wakeAll() {
  syscall(SYS_futex, &word_, FUTEX_WAKE_OP, INT_MAX, nullptr, &word_,
          FUTEX_OP(FUTEX_OP_ADD, 1, FUTEX_OP_CMP_EQ, 0));
}

}  // namespace collectives
