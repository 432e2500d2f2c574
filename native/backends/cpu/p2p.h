#pragma once

#include <vector>

#include "backends/cpu/reduce_copy.h"
#include "backends/cpu/segment.h"
#include "comm/p2p_matching.h"

namespace collectives::cpu {

// Runs sends and receives. Both ends post their signature in a P2pSlot. If these match,
// the data streams through the sender's buffers. A sender serves one receiver at a time, and only
// one that is already waiting, so no order of calls can deadlock it.
class P2p {
 public:
  P2p(const Segment& segment, ReduceCopy& reduceCopy, Group& group)
      : segment_(segment),
        reduceCopy_(reduceCopy),
        group_(group),
        ops_(2 * static_cast<size_t>(segment.size())) {}

  // These mean the same as Backend's.
  void post(Transfer& transfer);
  bool progress(FunctionRef<bool()> interrupted, Waiter& waiter);

 private:
  enum class Stage { Unposted, Posted, Mismatched, Matched };

  // The transfers with one peer in one direction, and how far the first of them has got.
  struct P2pOp {
    P2pQueue queue;
    Stage stage = Stage::Unposted;
    size_t chunks = 0;  // moved by this rank
  };

  bool step();

  // These return whether they made progress.
  bool advance(P2pOp& op);
  bool announce(P2pOp& op, P2pSlot& ours);
  bool compare(P2pOp& op, const P2pSlot& ours, const P2pSlot& theirs);
  bool stream(P2pOp& op, P2pSlot& ours, const P2pSlot& theirs);
  bool finish(P2pOp& op);

  const Segment& segment_;
  ReduceCopy& reduceCopy_;
  Group& group_;

  std::vector<P2pOp> ops_;          // by lane
  std::vector<P2pOp*> active_;      // those that have transfers
  const P2pOp* sending_ = nullptr;  // the one that is using this rank's buffers
};

}  // namespace collectives::cpu
