// A queue of work that lands only while somebody polls it or waits for it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/fabric.h"

namespace standin {

class Stream;

struct Range {
  const std::byte* start;
  size_t bytes;

  bool overlaps(const Range& other) const {
    return start < other.start + other.bytes && other.start < start + bytes;
  }
};

// The moment at which a stream has finished its first `position` pieces of work.
struct Mark {
  std::weak_ptr<Stream> stream;
  uint64_t position = 0;
};

struct Work {
  // Does what it can without waiting, and says whether it has finished.
  std::function<bool()> advance;
  std::vector<Range> touches;
  std::shared_ptr<Fabric> fabric = nullptr;  // what it waits on, if it ever waits
  Mark after = {};
};

class Stream : public std::enable_shared_from_this<Stream> {
 public:
  Mark push(Work work);
  Mark end() { return {weak_from_this(), finished_ + queue_.size()}; }

  // Does what it can of the first `position` pieces of work, and says whether they have finished.
  bool reach(uint64_t position) { return !advanceTo(position).fabric; }

  // Whether the stream is idle. Work outlasts the first poll that sees it, so one poll is no wait.
  bool poll();

  // False if the deadline passes or the work's communicator is aborted.
  bool wait(Deadline deadline = {});

  bool idle() const { return queue_.empty(); }
  bool touches(const Range& range) const;
  bool uses(const Fabric& fabric) const;

 private:
  struct Obstacle {
    std::shared_ptr<Fabric> fabric;  // null if there is none
    uint32_t rings = 0;
  };

  Obstacle advanceTo(uint64_t position);

  std::deque<Work> queue_;
  uint64_t finished_ = 0;
  uint64_t polled_ = 0;
};

}  // namespace standin
