#pragma once

#include <cstdint>

#include "backends/cpu/reduce_copy.h"
#include "backends/cpu/segment.h"
#include "core/call.h"

namespace collectives::cpu {

// Streams a call through a few slots for each rank, in rounds. In each a rank
//   stages    what its peers need in its own slot,
//   consumes  theirs, once all have staged, and
//   retires   its slot, once all have consumed.
// A large reduction is sliced: each rank folds only its slice of the round, and writes the result
// over the inputs in its peers' slots, which they collect on retiring. So the bytes that a rank
// moves do not grow with the job.
class Pipeline {
 public:
  Pipeline(const Segment& segment, ReduceCopy& reduceCopy)
      : segment_(segment), reduceCopy_(reduceCopy) {}

  // Writes only to this rank's slot, so it may come before the ranks agree.
  void begin(const Call& call);

  // Takes back `begin`, before peers can have looked.
  void cancel();

  bool run(const Call& call, Waiter& waiter);

 private:
  bool step(const Call& call);
  bool slotIsFree();
  void stage(const Call& call);
  void consume(const Call& call);
  void retire(const Call& call);

  Range rangeOf(const Call& call, uint64_t round) const {
    return Range{0, call.bytes}.piece(round - first_, span_);
  }
  size_t sliceOf(Range range) const {
    return roundUp(divideUp(range.length, segment_.size()), kCacheLine);
  }

  const Segment& segment_;
  ReduceCopy& reduceCopy_;

  bool sliced_ = false;
  size_t span_ = 0;  // of a block, in one round

  // Rounds are numbered on from call to call.
  uint64_t first_ = 0;
  uint64_t end_ = 0;
  uint64_t staged_ = 0;
  uint64_t consumed_ = 0;
  uint64_t retired_ = 0;
  uint64_t peersStaged_ = 0;  // as last seen
  uint64_t peersConsumed_ = 0;
};

}  // namespace collectives::cpu
