#include "backends/ccl/fallbacks.h"

#include <utility>

#include "kernels/reduce.h"
#include "util/sizes.h"

namespace collectives {

Fabric::Fabric(Card& card, std::unique_ptr<Collectives> library, const Traits& traits, int rank,
               int size)
    : traits_(traits),
      rank_(rank),
      size_(size),
      ferry_(card, traits.usesHostMemory),
      slices_(card, Scratch::Place::Card),
      library_(std::move(library)) {}

bool Fabric::offers(Operation operation, DType dtype, Op op) const {
  // An allreduce can stand in for a reduce.
  return (operation != Operation::ReduceScatter || library_->offers(operation)) &&
         library_->offers(dtype, op);
}

void Fabric::reserve(size_t room) {
  slices_.reserve(room);
  ferry_.reserve(room);
  if (!traits_.usesHostMemory && folding_.size() < room) folding_.resize(room);
}

void Fabric::start(const Step& step, Waiter& waiter) {
  if (!reduces(step.operation)) return move(step);
  if (step.composed) return compose(step, waiter);
  const bool standIn = step.operation == Operation::Reduce && !hasReduce();
  enqueue(standIn ? Operation::Allreduce : step.operation, step, step.dtype);
}

void Fabric::start(const std::vector<Message>& messages) {
  if (messages.empty()) return;
  for (const Message& message : messages) backlog_.add(message.count * sizeOf(traits_.word));
  library_->enqueue(messages);
}

void Fabric::finish(Waiter& waiter) {
  backlog_.await([this] { return library_->poll(); }, waiter);
  ferry_.finish(waiter);
}

bool Fabric::hasEnded() noexcept {
  // MPI is not asked: that would make it go on writing, and it may end the process if a peer died.
  const auto poll = [this] { return !traits_.usesHostMemory && library_->poll(); };
  return ferry_.hasEnded() && (traits_.cancellable || backlog_.hasEnded(poll));
}

void Fabric::enqueue(Operation operation, const Step& step, DType dtype) {
  backlog_.add(step.bytes * size_);
  library_->enqueue(
      {operation, dtype, step.op, step.root, step.input, step.output, countOf(dtype, step.bytes)});
}

void Fabric::move(const Step& step) {
  const bool rooted = step.operation == Operation::Gather || step.operation == Operation::Scatter;
  if (rooted || !library_->offers(step.operation)) return moveBySends(step);
  enqueue(step.operation, step, traits_.word);
}

void Fabric::moveBySends(const Step& step) {
  const Pattern pattern = patternOf(step.operation);
  const auto flows = [&](int giver, int taker) {
    return pattern.gives(giver, step.root) && pattern.takes(taker, step.root);
  };
  const auto inputFor = [&](int taker) {
    return step.input + (pattern.perTaker ? taker * step.bytes : 0);
  };
  const auto outputFor = [&](int giver) {
    return step.output + (pattern.perGiver ? giver * step.bytes : 0);
  };
  const size_t count = countOf(traits_.word, step.bytes);

  std::vector<Message> messages;
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    if (flows(rank_, peer)) messages.push_back({true, peer, inputFor(peer), count});
    if (flows(peer, rank_)) messages.push_back({false, peer, outputFor(peer), count});
  }
  if (flows(rank_, rank_)) ferry_.load(outputFor(rank_), 0, {inputFor(rank_), true}, step.bytes);
  start(messages);
}

// Each rank gets its slice from all, folds it on the host in rank order, and shares the result.
void Fabric::compose(const Step& step, Waiter& waiter) {
  const bool scattered = step.operation == Operation::ReduceScatter;
  Step part = step;
  part.bytes = scattered ? step.bytes : roundUp(divideUp(step.bytes, size_), sizeof(uint64_t));
  part.operation = Operation::Alltoall;
  part.output = slices_.data();
  move(part);
  finish(waiter);

  std::byte* host = traits_.usesHostMemory ? slices_.data() : folding_.data();
  if (!traits_.usesHostMemory) {
    ferry_.unload({host, false}, slices_.data(), 0, part.bytes * size_);
    ferry_.finish(waiter);
  }
  std::vector<const std::byte*> sources(size_);
  for (int giver = 0; giver < size_; ++giver) sources[giver] = host + giver * part.bytes;
  foldFor(step.dtype, step.op)(sources.data(), size_, &host, 1, countOf(step.dtype, part.bytes));
  ferry_.load(scattered ? step.output : slices_.data(), 0, {host, false}, part.bytes);
  ferry_.finish(waiter);
  if (scattered) return;

  part.operation = Operation::Allgather;
  part.input = slices_.data();
  part.output = step.output;
  move(part);
}

}  // namespace collectives
