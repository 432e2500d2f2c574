// The events that have been recorded on one stream, oldest first. An event that has been reached is
// used again, so a steady run of calls creates none.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace collectives {

template <typename Event>
class EventQueue {
 public:
  // Returns whether every event is in use, so that `add` must come before `push`.
  bool isFull() const { return recorded_ == events_.size(); }
  void add(Event event) { events_.push_back(event); }

  // Calls `record` with a spare event, which joins the queue unless that throws.
  template <typename Record>
  void push(const Record& record) {
    record(events_.at(recorded_));
    ++recorded_;
  }

  bool empty() const { return recorded_ == 0; }
  Event front() const { return events_.front(); }
  void pop() {
    std::rotate(events_.begin(), events_.begin() + 1, events_.end());
    --recorded_;
  }

  // The spare ones too, for their owner to destroy.
  const std::vector<Event>& all() const { return events_; }

 private:
  std::vector<Event> events_;  // the recorded ones come first
  size_t recorded_ = 0;
};

}  // namespace collectives
