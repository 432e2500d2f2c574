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

// One collective on card memory. Blocks lie end to end, and are whole words unless it is a native
// reduction. Addresses obey the rules of Request.
struct Step {
  Operation operation;
  DType dtype;
  Op op;
  int root;
  std::byte* input;
  std::byte* output;
  size_t bytes;  // of one block
  bool composed;
};

// Every collective on card memory: the library's own, or one built from those that it has.
class Fabric {
 public:
  Fabric(Card& card, std::unique_ptr<Collectives> library, const Traits& traits, int rank,
         int size);

  const Traits& traits() const { return traits_; }
  int rank() const { return rank_; }
  int size() const { return size_; }

  // Whether a reduction can be left to the library, once it has been proved.
  bool offers(Operation operation, DType dtype, Op op) const;

  // If not, an allreduce stands in for it.
  bool hasReduce() const { return library_->offers(Operation::Reduce); }

  // Whether a native reduce needs an output on every rank.
  bool reduceNeedsOutput() const { return traits_.reduceNeedsOutput || !hasReduce(); }

  // A composed step may use this much of its input and output, for all its blocks.
  size_t roomFor(size_t bytes) const { return bytes + size_ * sizeof(uint64_t); }
  void reserve(size_t room);

  void start(const Step& step, Waiter& waiter);
  void start(const std::vector<Message>& messages);
  void finish(Waiter& waiter);

  // After a failure: see Ferry::drain.
  void drain() noexcept { ferry_.drain(); }
  // After that: whether the library has stopped using our memory and the program's.
  bool hasEnded() noexcept;

 private:
  void enqueue(Operation operation, const Step& step, DType dtype);
  void move(const Step& step);
  void moveBySends(const Step& step);
  void compose(const Step& step, Waiter& waiter);

  const Traits traits_;
  const int rank_;
  const int size_;
  Ferry ferry_;
  Scratch slices_;                  // one from each rank
  std::vector<std::byte> folding_;  // the same, on the host
  const std::unique_ptr<Collectives> library_;
  Backlog backlog_;
};

}  // namespace collectives
