#pragma once

#include <algorithm>
#include <vector>

#include "core/call.h"
#include "util/interval_map.h"

namespace collectives {

// The memory that a call may read and write.
class Footprint {
 public:
  Footprint(const Call& call, int ranks) {
    const auto spanOf = [&](Buffer buffer, size_t blocks) {
      return buffer.interval(buffer.address ? call.bytes * blocks : 0);
    };
    if (!call.list) {
      const CollectiveShape shape = shapeOf(call.collective);
      read_ = spanOf(call.input, shape.inputBlocks(ranks));
      written_ = spanOf(call.output, shape.outputBlocks(ranks));
      return;
    }
    for (const ListEntry& entry : *call.list) {
      if (entry.bytes > 0) list_.push_back(entry.buffer.interval(entry.bytes));
    }
    std::sort(list_.begin(), list_.end(), [](Interval a, Interval b) { return a.begin < b.begin; });
  }

  // Returns whether the result depends on which of the two calls runs first.
  bool conflictsWith(const Footprint& other) const {
    const auto isWritten = [this](Interval array) { return writes(array); };
    return writes(other.read_) || writes(other.written_) || other.writes(read_) ||
           std::any_of(other.list_.begin(), other.list_.end(), isWritten);
  }

 private:
  bool writes(Interval interval) const {
    const auto first = std::partition_point(
        list_.begin(), list_.end(), [&](Interval each) { return each.end <= interval.begin; });
    return written_.overlaps(interval) || (first != list_.end() && first->overlaps(interval));
  }

  Interval read_;
  Interval written_;
  std::vector<Interval> list_;  // which never overlap, in ascending order
};

}  // namespace collectives
