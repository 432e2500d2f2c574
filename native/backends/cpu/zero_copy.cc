#include "backends/cpu/zero_copy.h"

#include <cstring>
#include <utility>

#include "util/env_param.h"

namespace collectives::cpu {
namespace {

struct Offer {
  uint64_t input;  // offsets in the heap
  uint64_t output;
  uint32_t head;  // bytes of the output that share a page with something else
  uint32_t tail;
};
static_assert(sizeof(Offer) <= sizeof(Notice::payload));

bool writesToPeers(const Call& call) {
  return call.operation == Operation::Allreduce || call.operation == Operation::Reduce;
}

// The values of Seat::finished. Withdrawing takes back having finished.
uint64_t withdrawnFrom(uint64_t call) { return 2 * call; }
uint64_t finishedWith(uint64_t call) { return 2 * call + 1; }

}  // namespace

Direct::Direct(const Board& board, Mover& mover, std::vector<PeerHeap> heaps)
    : board_(board),
      mover_(mover),
      heaps_(std::move(heaps)),
      stepBytes_(shrinkable(256 * kKiB)),
      inputs_(board.size()),
      outputs_(board.size()),
      shifted_(board.size()),
      folded_(2 * pageBytes()) {}

bool Direct::offer(const Call& call, std::byte* payload) {
  const bool inPlace = call.input.address == call.output.address;
  if (call.list || board_.size() == 1 || (call.operation == Operation::Alltoall && inPlace))
    return false;
  const Pattern pattern = patternOf(call.operation);
  Exposure exposure;
  Offer offer{};
  if (pattern.gives(board_.rank(), call.root)) {
    exposure.input = HeapBlock::sharing(call.input.address);
    if (!exposure.input) return false;
    offer.input = exposure.input->offsetOf(call.input.address);
  }
  if (writesToPeers(call) && pattern.takes(board_.rank(), call.root)) {
    exposure.output = inPlace ? exposure.input : HeapBlock::sharing(call.output.address);
    if (!exposure.output) return false;
    exposure.begin = call.output.address;
    exposure.end = exposure.begin + call.bytes;
    offer.output = exposure.output->offsetOf(exposure.begin);
    offer.head = roundUp(offer.output, pageBytes()) - offer.output;
    const bool endsBlock = exposure.end == exposure.output->data() + exposure.output->bytes();
    offer.tail = endsBlock ? 0 : (offer.output + call.bytes) % pageBytes();
  }
  exposed_ = std::move(exposure);
  std::memcpy(payload, &offer, sizeof offer);
  return true;
}

void Direct::begin(const Call& call, uint64_t number, const Shelves& offers) {
  const Pattern pattern = patternOf(call.operation);
  number_ = number;
  size_t head = 0;
  size_t tail = 0;
  for (int rank = 0; rank < board_.size(); ++rank) {
    Offer offer;
    std::memcpy(&offer, offers[rank], sizeof offer);
    head = std::max<size_t>(head, offer.head);
    tail = std::max<size_t>(tail, offer.tail);
    if (rank == board_.rank()) continue;
    PeerHeap& heap = heaps_[rank];
    heap.trim();
    const size_t inputBytes = call.bytes * pattern.inputBlocks(board_.size());
    const bool hasOutput = writesToPeers(call) && pattern.takes(rank, call.root);
    inputs_[rank] = pattern.gives(rank, call.root) ? heap.reach(offer.input, inputBytes) : nullptr;
    outputs_[rank] = hasOutput ? heap.reach(offer.output, call.bytes) : nullptr;
  }

  head = std::min(head, call.bytes);
  tail = std::min(tail, call.bytes - head);
  margins_ = {Range{0, head}, Range{call.bytes - tail, tail}};
  remaining_ = {head, call.bytes - head - tail};
  if (!writesToPeers(call)) return;
  const size_t slice = roundUp(divideUp(remaining_.length, board_.size()), kCacheLine);
  remaining_ = remaining_.piece(board_.rank(), slice);
  if (exposed_.output) foldMargins(call);
}

void Direct::foldMargins(const Call& call) {
  std::byte* next = folded_.data();
  for (const Range& margin : margins_) {
    if (margin.length == 0) continue;
    Call part;
    part.operation = Operation::Allreduce;
    part.op = call.op;
    part.dtype = call.dtype;
    part.input = call.input + margin.offset;
    part.output = {std::exchange(next, next + margin.length), false};
    for (const int peer : board_.peers()) shifted_[peer] = inputs_[peer] + margin.offset;
    mover_.take(part, {0, margin.length}, shifted_, 0);
  }
}

void Direct::work(const Call& call, Range range) {
  if (writesToPeers(call)) return mover_.foldForAll(call, range, inputs_, outputs_, range.offset);
  for (const int peer : board_.peers()) {
    shifted_[peer] = inputs_[peer] ? inputs_[peer] + range.offset : nullptr;
  }
  mover_.take(call, range, shifted_, call.bytes);
}

bool Direct::run(const Call& call, Waiter& waiter) {
  while (remaining_.length > 0) {
    const Range step = remaining_.piece(0, stepBytes_);
    work(call, step);
    remaining_ = {step.offset + step.length, remaining_.length - step.length};
    if (remaining_.length > 0 && !waiter.mayGoOn()) return false;
  }
  board_.own().finished.set(finishedWith(number_));
  const auto allFinished = [&] { return board_.slowest(&Seat::finished) >= finishedWith(number_); };
  if (!board_.ringAndWatch(allFinished, waiter)) return false;
  // Again, after all reading has ended: a rank that withdrew meanwhile has given its arrays back to
  // its program, so what was read from them cannot be trusted. Its farewell ends this wait.
  if (!allFinished() && !board_.watch(allFinished, waiter)) return false;

  if (exposed_.output) {
    mover_.unpack(call, margins_[0], folded_.data());
    mover_.unpack(call, margins_[1], folded_.data() + margins_[0].length);
  }
  release();
  return true;
}

void Direct::withdraw(uint64_t number) noexcept {
  if (!exposed_.input && !exposed_.output) return;
  board_.own().finished.value.exchange(withdrawnFrom(number));
  if (exposed_.output) exposed_.output->makePrivate(exposed_.begin, exposed_.end);
  release();
}

}  // namespace collectives::cpu
