#pragma once

#include <atomic>
#include <cstdint>

#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

// Lets threads sleep until a condition holds, as a condition variable does. It needs no mutex, so
// it works in memory that processes share, any of which may die at any point. Notifying makes no
// system call unless a thread sleeps. Zeroed memory is a valid Futex.
class Futex {
 public:
  // Wakes all sleepers. Call it after changing what their conditions test.
  void notify() {
    // This pairs with the fence in waitUnless: either we see the sleeper, or it sees the change.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if ((word_.load(std::memory_order_relaxed) & kSleepers) != 0) wakeAll();
  }

  // Returns true if `ready` holds. Otherwise sleeps until it is notified, for `limit` at most, and
  // returns false.
  bool waitUnless(FunctionRef<bool()> ready, Duration limit);

 private:
  static constexpr uint32_t kSleepers = 1;  // the other bits count notifications

  void wakeAll();

  std::atomic<uint32_t> word_{0};
};

}  // namespace collectives
