#pragma once

#include <atomic>
#include <cstdint>

#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

// Lets threads, of one process or several, sleep until something changes. Ringing makes no system
// call unless one of them sleeps. Zeroed memory is a valid Futex.
class Futex {
 public:
  // Call after the change.
  void notify() {
    // Pairs with the fence in waitUnless: we see the sleeper, or it sees the change.
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if ((word_.load(std::memory_order_relaxed) & kSleepers) != 0) wakeAll();
  }

  // Returns true if `ready` holds. Otherwise sleeps until a ring, for `limit` at most.
  bool waitUnless(FunctionRef<bool()> ready, Duration limit);

 private:
  static constexpr uint32_t kSleepers = 1;  // the other bits count rings

  void wakeAll();

  std::atomic<uint32_t> word_{0};
};

}  // namespace collectives
