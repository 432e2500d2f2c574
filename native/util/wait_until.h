#pragma once

#include <thread>

#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

// Holds the whole thread until `ready` or the limit, and says whether it was `ready`. For clearing
// up, where there is no Waiter. With a `nap` of zero it only yields between tests.
inline bool waitUntil(FunctionRef<bool()> ready, Duration limit, Duration nap) {
  const Instant deadline = Clock::now() + limit;
  while (!ready()) {
    if (Clock::now() > deadline) return false;
    nap > 0s ? std::this_thread::sleep_for(nap) : std::this_thread::yield();
  }
  return true;
}

}  // namespace collectives
