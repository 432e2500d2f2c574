#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/heap.h"
#include "backends/cpu/reduce_copy.h"
#include "backends/cpu/segment.h"
#include "core/call.h"

namespace collectives::cpu {

// Runs a call straight on the ranks' own arrays, when all come from alloc(). In an allreduce or
// reduce each rank folds its slice into every output; otherwise each reads what it needs.
class ZeroCopy {
 public:
  ZeroCopy(const Segment& segment, ReduceCopy& reduceCopy, std::vector<PeerHeap> heaps);

  // If peers can reach what they need of this rank's arrays, says where in `payload`.
  bool publish(const Call& call, std::byte* payload);

  // Once all ranks have offered.
  void begin(const Call& call, uint64_t number, const PeerPointers& payloads);
  bool run(const Call& call, Waiter& waiter);

  // The offer was not taken up, or the call is over.
  void release() { exposed_ = {}; }

  // The call has failed, but a peer may yet go on with it.
  void abandonCall(uint64_t number) noexcept;

 private:
  struct Exposure {
    std::shared_ptr<HeapAllocation> input;
    std::shared_ptr<HeapAllocation> output;
    std::byte* begin = nullptr;  // of the output
    std::byte* end = nullptr;
  };

  void work(const Call& call, Range range);
  void reduceMargins(const Call& call);

  const Segment& segment_;
  ReduceCopy& reduceCopy_;
  std::vector<PeerHeap> heaps_;
  const size_t stepBytes_;

  Exposure exposed_;
  uint64_t number_ = 0;
  PeerPointers inputs_;
  PeerPointers outputs_;
  PeerPointers shifted_;
  Range remaining_{};
  // Peers write only to pages that lie wholly within an output, since only those can be taken away
  // from them. Each rank folds the ends for itself, and keeps them here until all have read.
  std::array<Range, 2> margins_{};
  std::vector<std::byte> reducedMargins_;
};

}  // namespace collectives::cpu
