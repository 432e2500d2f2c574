#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/p2p.h"
#include "backends/cpu/pipeline.h"
#include "backends/cpu/reduce_copy.h"
#include "backends/cpu/segment.h"
#include "backends/cpu/zero_copy.h"
#include "transport/group.h"

namespace collectives::cpu {

// Runs one rank's calls. Every collective starts with all ranks posting a CallHeader in the segment
// and comparing signatures, which is this backend's consistency check. It then takes one of three
// algorithms:
//   - eager, for small arrays, whose data is posted together with the header;
//   - zero copy, if the arrays of all ranks come from alloc();
//   - the pipeline otherwise.
class Engine {
 public:
  Engine(Group& group, const FileDescriptor& file, bool oversubscribed,
         std::vector<SharedFile> heaps);

  bool run(const Call& call, Waiter& waiter);
  P2p& p2p() { return p2p_; }
  void abandonCall() noexcept { zeroCopy_.abandonCall(number_); }

  const Segment& segment() const { return segment_; }
  const ReduceCopy& reduceCopy() const { return reduceCopy_; }

 private:
  enum class Stage { Idle, Posted, Mismatched, Remapping, ZeroCopy, Pipelined };

  void post(const Call& call);
  bool allPosted() const;
  Stage choose(const Call& call);
  Stage remap(const Call& call, Waiter& waiter);
  Stage beginZeroCopy(const Call& call);
  Stage withdrawToPipeline(const Call& call);
  const CallHeader& headerOf(int rank) const { return segment_.region(rank).headers[number_ % 2]; }

  Group& group_;
  Segment segment_;
  ReduceCopy reduceCopy_;
  Pipeline pipeline_;
  ZeroCopy zeroCopy_;
  P2p p2p_;

  uint64_t number_ = 0;  // of the current collective
  Stage stage_ = Stage::Idle;
  Signature signature_;
  const PeerPointers* eager_ = nullptr;  // where the data lies, in an eager call
  bool published_ = false;
};

}  // namespace collectives::cpu
