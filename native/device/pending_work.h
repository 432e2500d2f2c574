#pragma once

#include <cstddef>

#include "runtime/waiter.h"
#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

// The work on one stream that may not have ended. `poll` asks the library whether all of it has.
class PendingWork {
 public:
  // Before the library is asked, since an error does not prove that it has taken nothing.
  void add(size_t bytes) { bytes_ += bytes; }

  bool empty() const { return bytes_ == 0; }

  void await(FunctionRef<bool()> poll, Waiter& waiter);

  // After a failure: whether the work is known to have ended.
  bool isIdle(FunctionRef<bool()> poll) noexcept;

 private:
  size_t bytes_ = 0;
  // A library logs its errors, so one that keeps failing is asked ever less often.
  Duration pause_ = 1ms;
  Instant pausedUntil_{};
};

}  // namespace collectives
