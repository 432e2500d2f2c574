#include "backends/cpu/pipeline.h"

namespace collectives::cpu {

void Pipeline::begin(const Call& call) {
  const int size = board_.size();
  // With two ranks a reduce is already shared evenly: one stages and the other folds.
  sliced_ =
      call.operation == Operation::Allreduce || (call.operation == Operation::Reduce && size > 2);
  const size_t piece = roundDown(board_.geometry().slotBytes / size, kCacheLine);
  span_ = patternOf(call.operation).perTaker ? piece : piece * size;
  first_ = peersStaged_ = retired_ = staged_;
  end_ = first_ + divideUp(call.bytes, span_);
  if (slotIsFree()) stage(call);
}

void Pipeline::cancel() {
  if (end_ == consumed_) return;
  staged_ = end_ = first_;
  board_.own().staged.set(staged_);
}

bool Pipeline::run(const Call& call, Waiter& waiter) {
  // A slot that holds no result can be left for a later round to wait on.
  while ((sliced_ ? retired_ : consumed_) < end_) {
    if (!waiter.mayGoOn()) return false;
    if (!step(call) && !board_.watch([&] { return step(call); }, waiter)) return false;
  }
  return true;
}

// Does whatever can be done, what peers wait for first.
bool Pipeline::step(const Call& call) {
  const auto reached = [&](uint64_t& seen, Counter Seat::*counter, uint64_t round) {
    return seen > round || (seen = board_.slowest(counter)) > round;
  };
  if (staged_ < end_ && slotIsFree()) {
    stage(call);
  } else if (consumed_ < staged_ && reached(peersStaged_, &Seat::staged, consumed_)) {
    consume(call);
  } else if (sliced_ && retired_ < consumed_ &&
             reached(peersConsumed_, &Seat::consumed, retired_)) {
    retire(call);
    return true;
  } else {
    return false;
  }
  board_.ring();
  return true;
}

bool Pipeline::slotIsFree() {
  if (sliced_ && staged_ - retired_ >= Geometry::kSlots) return false;
  const auto isFree = [&] {
    return staged_ < Geometry::kSlots || peersConsumed_ > staged_ - Geometry::kSlots;
  };
  if (!isFree()) peersConsumed_ = board_.slowest(&Seat::consumed);
  return isFree();
}

void Pipeline::stage(const Call& call) {
  const Range range = rangeOf(call, staged_);
  std::byte* slot = board_.slots(staged_)[board_.rank()];
  if (sliced_) {
    const size_t slice = sliceOf(range);
    for (const int peer : board_.peers())
      mover_.pack(call, range.piece(peer, slice), slot + peer * slice);
  } else {
    mover_.give(call, range, slot, span_);
  }
  board_.own().staged.set(++staged_);
}

void Pipeline::consume(const Call& call) {
  const Range range = rangeOf(call, consumed_);
  const Shelves& slots = board_.slots(consumed_);
  if (sliced_) {
    const size_t slice = sliceOf(range);
    mover_.foldForAll(call, range.piece(board_.rank(), slice), slots, slots, board_.rank() * slice);
  } else {
    mover_.take(call, range, slots, span_);
  }
  board_.own().consumed.set(++consumed_);
}

void Pipeline::retire(const Call& call) {
  const Range range = rangeOf(call, retired_);
  const std::byte* slot = board_.slots(retired_++)[board_.rank()];
  if (!patternOf(call.operation).takes(board_.rank(), call.root)) return;
  const size_t slice = sliceOf(range);
  for (const int peer : board_.peers())
    mover_.unpack(call, range.piece(peer, slice), slot + peer * slice);
}

}  // namespace collectives::cpu
