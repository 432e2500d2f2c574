#pragma once

#include <cstddef>

#include "runtime/waiter.h"
#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

// Tracks the work on one stream that may not have finished. `poll` asks the library whether all of
// it has.
class PendingWork {
 public:
  // Call this before the library, since an error does not prove that it has queued nothing.
  void add(size_t bytes) { bytes_ += bytes; }

  bool empty() const { return bytes_ == 0; }

  // How long to poll without sleeping: as long as the work would take at 100 MB/s, because MPI
  // moves data only while it is polled, and a network can be that slow.
  static Duration busyTimeFor(size_t bytes) { return 2ms + bytes * 10ns; }

  void clear() { *this = {}; }

  // Returns whether the work has finished.
  bool test(FunctionRef<bool()> poll) {
    if (!empty() && poll()) clear();
    return empty();
  }

  void await(FunctionRef<bool()> poll, Waiter& waiter) {
    if (!empty()) waiter.poll([&] { return test(poll); }, busyTimeFor(bytes_));
  }

  // Returns whether the work is known to have finished. It is for use after a failure, so it
  // neither waits nor throws.
  bool isIdle(FunctionRef<bool()> poll) noexcept {
    if (empty() || Clock::now() < pausedUntil_) return empty();
    try {
      test(poll);
    } catch (...) {
      pausedUntil_ = Clock::now() + pause_;
      pause_ *= 2;
    }
    return empty();
  }

 private:
  size_t bytes_ = 0;
  // A library logs its errors, so one that keeps failing is asked ever less often.
  Duration pause_ = 1ms;
  Instant pausedUntil_{};
};

}  // namespace collectives
