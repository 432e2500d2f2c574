// util/ holds small wrappers of the C++ library and of Linux, which know nothing of collectives.
// Every other folder uses them, from any thread.
//
// This file has the one clock that all deadlines are measured on.
#pragma once

#include <chrono>
#include <cstdint>
#include <ctime>
#include <string>
#include <thread>

#include "util/function_ref.h"

namespace collectives {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using Instant = Clock::time_point;
using namespace std::chrono_literals;

// This is longer than any job, and short enough to add to an Instant without overflow.
constexpr Duration kForever = 24h * 365 * 100;

// Returns the nanoseconds of a clock that moves every few milliseconds, and is the cheapest to
// read.
inline int64_t coarseNow() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

// Gives "250 ms" or "60 s".
inline std::string describeDuration(Duration duration) {
  if (duration % 1s == 0s) return std::to_string(duration / 1s) + " s";
  return std::to_string(duration / 1ms) + " ms";
}

// Blocks the thread until `ready` holds or `limit` has passed, and returns whether it held. With an
// `interval` of zero it only yields between tests. This is for teardown: a running task must wait
// through its Waiter, so that a failure can end the wait.
inline bool waitUntil(FunctionRef<bool()> ready, Duration limit, Duration interval) {
  const Instant deadline = Clock::now() + limit;
  while (!ready()) {
    if (Clock::now() > deadline) return false;
    interval > 0s ? std::this_thread::sleep_for(interval) : std::this_thread::yield();
  }
  return true;
}

}  // namespace collectives
