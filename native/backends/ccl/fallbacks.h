#pragma once

#include <memory>
#include <vector>

#include "backends/ccl/vendor.h"
#include "core/call.h"
#include "device/copier.h"
#include "device/memory.h"
#include "device/pending_work.h"
#include "runtime/waiter.h"

namespace collectives {

// One collective on memory that the library can use. Its blocks lie end to end, and are whole words
// unless it is a native reduction. Its addresses obey the rules of Request.
struct Step {
  CollectiveType collective;
  DType dtype;
  ReduceOp op;
  int root;
  std::byte* input;
  std::byte* output;
  size_t bytes;  // of one block
  bool composed;
};

// Runs any Step: with the library's own collective if it has one, and otherwise with a fallback
// that is composed from the calls that it does have.
class Fallbacks {
 public:
  Fallbacks(Device* device, std::unique_ptr<Collectives> library, const Traits& traits, int rank,
            int size);

  const Traits& traits() const { return traits_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  // Returns whether the library has this reduction. The self-check decides whether to use it.
  bool supports(CollectiveType collective, DType dtype, ReduceOp op) const;

  // Where the library has no reduce, an allreduce stands in for it.
  bool hasReduce() const { return library_->supports(CollectiveType::Reduce); }

  // Whether a native reduce needs an output on every rank.
  bool reduceNeedsOutput() const { return traits_.reduceNeedsOutput || !hasReduce(); }

  // A composed step may use this much of its input and output, for all its blocks.
  size_t paddedBytes(size_t bytes) const { return bytes + size_ * sizeof(uint64_t); }
  void reserve(size_t bytes);

  void start(const Step& step, Waiter& waiter);
  void start(const std::vector<P2pRequest>& requests);
  void finish(Waiter& waiter);

  // These two follow a failure. See Copier::drain.
  void drain() noexcept { copier_->drain(); }
  // Returns whether the library has stopped using our memory and the program's.
  bool isIdle() noexcept;

 private:
  void enqueue(CollectiveType collective, const Step& step, DType dtype);
  void move(const Step& step);
  void moveWithP2p(const Step& step);
  void compose(const Step& step, Waiter& waiter);

  const Traits traits_;
  const int rank_;
  const int size_;
  const std::unique_ptr<Copier> copier_;
  Scratch slices_;                     // one from each rank
  std::vector<std::byte> hostSlices_;  // the same, on the host
  const std::unique_ptr<Collectives> library_;
  PendingWork pendingWork_;
};

}  // namespace collectives
