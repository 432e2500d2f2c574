#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/heap.h"
#include "backends/cpu/reduce_copy.h"
#include "backends/cpu/segment.h"
#include "core/call.h"

namespace collectives::cpu {

// Runs a call directly on the ranks' own arrays, when all come from alloc(). In an allreduce or a
// reduce, each rank reduces its slice into every output. Otherwise each rank reads what it needs.
class ZeroCopy {
 public:
  ZeroCopy(const Segment& segment, ReduceCopy& reduceCopy, std::vector<SharedFile> heaps);

  // Returns whether peers can reach this rank's arrays. If so, it writes their place to `payload`.
  bool publish(const Call& call, std::byte* payload);

  // Once all ranks have published their arrays, returns whether any heap has outgrown its mapping
  // or shrunk far below it. All ranks get the same answer.
  bool mustRemap(const PeerPointers& payloads) const;
  // Returns whether it succeeded. Unless it did on all ranks, all must call `unmap`.
  bool remap(const PeerPointers& payloads);
  void unmap();

  // Call this once the heaps are mapped.
  void begin(const Call& call, uint64_t number, const PeerPointers& payloads);
  bool run(const Call& call, Waiter& waiter);

  // Lets go of the published arrays, when the call is over or takes another algorithm.
  void release() { exposed_ = {}; }

  // The call has failed, but a peer may still go on with it, and so must lose access to the output.
  void abandonCall(uint64_t number) noexcept;

 private:
  struct Exposure {
    std::shared_ptr<HeapAllocation> input;
    std::shared_ptr<HeapAllocation> output;
    std::byte* begin = nullptr;  // of the output
    std::byte* end = nullptr;
  };

  struct MappedHeap {
    SharedFile file;  // null for this rank's own, whose size is followed all the same
    size_t bytes = 0;
    std::unique_ptr<Mapping> mapping;

    bool suits(size_t heapBytes) const;
  };

  void work(const Call& call, Range range);
  void reduceMargins(const Call& call);

  const Segment& segment_;
  ReduceCopy& reduceCopy_;
  std::vector<MappedHeap> heaps_;
  const size_t stepBytes_;

  Exposure exposed_;
  uint64_t number_ = 0;
  PeerPointers inputs_;
  PeerPointers outputs_;
  PeerPointers shifted_;
  Range remaining_{};
  // Peers write only to pages that lie wholly within an output, since only those can be taken away
  // from them after a failure. Each rank reduces the two ends of its output itself, and keeps the
  // results here until all ranks have finished reading its input.
  std::array<Range, 2> margins_{};
  std::vector<std::byte> reducedMargins_;
};

}  // namespace collectives::cpu
