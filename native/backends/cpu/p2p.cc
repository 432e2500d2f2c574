#include "backends/cpu/p2p.h"

#include <algorithm>
#include <utility>

namespace collectives::cpu {
namespace {

// The values of Port::posted. A rank passes a valid transfer only with its peer, so whatever lies
// beyond valid(number) means that it refused this one.
uint64_t valid(uint64_t number) { return 2 * number; }
uint64_t refused(uint64_t number) { return 2 * number + 1; }

}  // namespace

bool Courier::run(Batch& batch, Waiter& waiter) {
  if (unfinished_ == 0) {
    errands_.clear();
    for (Lane& lane : lanesOf(batch, board_.rank())) errands_.push_back({std::move(lane)});
    unfinished_ = errands_.size();
  }
  while (unfinished_ > 0) {
    if (!waiter.mayGoOn()) return false;
    if (!step() && !board_.watch([this] { return step(); }, waiter)) return false;
  }
  return true;
}

bool Courier::step() {
  bool moved = false;
  for (Errand& errand : errands_) moved |= !errand.lane.empty() && advance(errand);
  if (moved) board_.ring();
  return moved;
}

bool Courier::advance(Errand& errand) {
  Transfer& transfer = *errand.lane.front();
  Port& ours = board_.port(board_.rank(), transfer.peer(), transfer.outgoing());
  const Port& theirs = board_.port(transfer.peer(), board_.rank(), !transfer.outgoing());
  switch (errand.stage) {
    case Stage::Unposted:
      return post(errand, ours);
    case Stage::Posted:
      return compare(errand, ours, theirs);
    case Stage::Disputed:
      return matchTerms(group_, transfer) && finish(errand);
    default:
      return stream(errand, ours, theirs);
  }
}

bool Courier::post(Errand& errand, Port& ours) {
  const Transfer& transfer = *errand.lane.front();
  if (transfer.call.refusal) {
    postTerms(group_, transfer);
    ours.posted.store(refused(transfer.number), std::memory_order_release);
    return finish(errand);
  }
  ours.terms = termsOf(transfer.call);
  ours.posted.store(valid(transfer.number), std::memory_order_release);
  errand.stage = Stage::Posted;
  return true;
}

bool Courier::compare(Errand& errand, const Port& ours, const Port& theirs) {
  const Transfer& transfer = *errand.lane.front();
  const uint64_t posted = theirs.posted.load(std::memory_order_acquire);
  if (posted < valid(transfer.number)) return false;
  const bool agreed = posted == valid(transfer.number) && theirs.terms == ours.terms;
  if (!agreed) postTerms(group_, transfer);
  errand.stage = agreed ? Stage::Agreed : Stage::Disputed;
  return true;
}

bool Courier::stream(Errand& errand, Port& ours, const Port& theirs) {
  const Transfer& transfer = *errand.lane.front();
  const Call& call = transfer.call;
  const size_t chunkBytes = board_.geometry().mailBytes;
  // Even an empty array takes a chunk, which tells each end that the other has read its terms.
  const size_t chunks = std::max<size_t>(1, divideUp(call.bytes, chunkBytes));
  const Range range = Range{0, call.bytes}.piece(errand.chunks, chunkBytes);
  const uint64_t ourCount = ours.chunks.load(std::memory_order_relaxed);
  const uint64_t theirCount = theirs.chunks.load(std::memory_order_acquire);

  if (transfer.outgoing()) {
    if (errand.chunks == chunks) return theirCount == ourCount && finish(errand);
    if ((sending_ && sending_ != &errand) || ourCount - theirCount == Geometry::kSlots)
      return false;
    sending_ = &errand;
    mover_.pack(call, range, board_.mail(board_.rank(), ourCount));
  } else {
    if (theirCount == ourCount) return false;
    mover_.unpack(call, range, board_.mail(transfer.peer(), ourCount));
  }
  ours.chunks.store(ourCount + 1, std::memory_order_release);
  if (++errand.chunks == chunks && !transfer.outgoing()) finish(errand);
  return true;
}

bool Courier::finish(Errand& errand) {
  if (sending_ == &errand) sending_ = nullptr;
  errand.stage = Stage::Unposted;
  errand.chunks = 0;
  errand.lane.pop_front();
  if (errand.lane.empty()) --unfinished_;
  return true;
}

}  // namespace collectives::cpu
