// A queue of work that makes progress only while some thread polls it or waits for it.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/interconnect.h"

namespace standin {

class Stream;

using Clock = std::chrono::steady_clock;

struct Range {
  const std::byte* start;
  size_t bytes;

  bool overlaps(const Range& other) const {
    return start < other.start + other.bytes && other.start < start + bytes;
  }
};

// The moment at which a stream has finished its first `position` pieces of work.
struct StreamPoint {
  std::weak_ptr<Stream> stream;
  uint64_t position = 0;
};

struct Work {
  // Does what it can without waiting, and says whether it has finished.
  std::function<bool()> advance;
  std::vector<Range> touches;
  std::shared_ptr<Interconnect> interconnect = nullptr;  // what it waits on, if it ever waits
  StreamPoint after = {};
  Clock::duration duration = {};  // for how long it occupies its stream
};

// The time that work has occupied this process's streams, and the span in which it did so.
struct Occupancy {
  Clock::duration busy{};
  Clock::time_point first;
  Clock::time_point last;
};
Occupancy& occupancy();

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  StreamPoint push(Work work);
  StreamPoint end() { return {weak_from_this(), finished_ + queue_.size()}; }

  // Does what it can of the first `position` pieces of work, and says whether they have finished.
  bool reach(uint64_t position) {
    return !advanceTo(position).interconnect && timeOf(position) <= Clock::now();
  }

  // Returns whether the stream is idle. Work never finishes in the first poll that sees it, which
  // catches a caller that polls once instead of waiting.
  bool poll();

  // Waits for all queued work. Returns false if the deadline passes or the work's communicator is
  // aborted.
  bool wait(Deadline deadline = {}) { return waitFor(end().position, deadline); }
  bool waitFor(uint64_t position, Deadline deadline);

  bool idle() const { return queue_.empty(); }
  bool touches(const Range& range) const;
  bool uses(const Interconnect& interconnect) const;

 private:
  struct Blocker {
    std::shared_ptr<Interconnect> interconnect;  // null if there is none
    uint32_t wakeups = 0;
  };

  Blocker advanceTo(uint64_t position);
  void occupy(Clock::duration duration);
  // The earliest time at which a position may be seen to have been reached.
  Clock::time_point timeOf(uint64_t position) const;

  std::deque<Work> queue_;
  std::map<uint64_t, Clock::time_point> endTimes_;  // by position, of work that has a duration
  uint64_t finished_ = 0;
  uint64_t polled_ = 0;
};

}  // namespace standin
