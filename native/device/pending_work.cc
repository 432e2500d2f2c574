#include "device/pending_work.h"

namespace collectives {

void PendingWork::await(FunctionRef<bool()> poll, Waiter& waiter) {
  // As if at 100 MB/s: MPI moves data only while it is polled, and networks can be that slow.
  if (!empty()) waiter.poll(poll, 2ms + bytes_ * 10ns);
  *this = {};
}

bool PendingWork::isIdle(FunctionRef<bool()> poll) noexcept {
  if (empty() || Clock::now() < pausedUntil_) return empty();
  try {
    if (poll()) *this = {};
  } catch (...) {
    pausedUntil_ = Clock::now() + pause_;
    pause_ *= 2;
  }
  return empty();
}

}  // namespace collectives
