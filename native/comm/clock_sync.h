#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include "comm/trace.h"
#include "runtime/work_queue.h"
#include "transport/group.h"

namespace collectives {

// Measures how this host's clock differs from that of rank 0, so that traces can be aligned. As in
// Cristian's algorithm, the best of several round trips gives the offset to within half its length.
// Clocks drift, so that is repeated from time to time.
class ClockSync final : private AlarmHandler {
 public:
  ClockSync(Group& group, WorkQueue& queue) : group_(group), queue_(queue) {}
  ~ClockSync() override { cancelAlarm(*this); }

  void start(std::shared_ptr<Trace> trace);

  // Answers the queries that have come, and notes the replies.
  void takeMessages();

 private:
  void onAlarm() override;
  void ask();

  Group& group_;
  WorkQueue& queue_;

  std::mutex mutex_;  // guards all that follows
  std::shared_ptr<Trace> trace_;
  uint64_t round_ = 0;
  int tripsLeft_ = 0;
  Duration shortestTrip_{};
};

}  // namespace collectives
