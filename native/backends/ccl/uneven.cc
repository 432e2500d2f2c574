#include "backends/ccl/uneven.h"

namespace collectives {
namespace {

// No transfer of the program's has this number, so none can be matched with one of these.
constexpr uint64_t kTransferNumber = UINT64_MAX;

}  // namespace

void Uneven::run(const Call& call, Waiter& waiter) {
  // The staging buffers are reserved as for the broadcasts or the reduces that it may become.
  step_ = call;
  step_.issuedAs = call.issuedAs.value_or(call.collective);
  step_.collective = reduces(call.collective) ? CollectiveType::Reduce : CollectiveType::Broadcast;
  const uint8_t placement = scheduler_.run(step_, waiter);
  if (reduces(call.collective) || (placement & Placement::kWhole) != 0) return;
  if (call.collective != CollectiveType::Allgather) exchange(call, waiter);
  copyOwnPiece(call, waiter);
}

void Uneven::exchange(const Call& call, Waiter& waiter) {
  const Pieces& pieces = *call.pieces;
  transfers_.clear();
  for (int peer = 0; peer < static_cast<int>(pieces.sent.size()); ++peer) {
    post(CollectiveType::Send, peer, call.input, pieces.sent[peer]);
    post(CollectiveType::Recv, peer, call.output, pieces.received[peer]);
  }
  p2p_.progress([] { return false; }, waiter);
  for (const Transfer& transfer : transfers_) {
    if (transfer.error) throw Error(*transfer.error);
  }
}

void Uneven::post(CollectiveType direction, int peer, Buffer array, Range piece) {
  if (peer == rank_ || piece.length == 0) return;
  Transfer& transfer = transfers_.emplace_back();
  transfer.number = kTransferNumber;
  transfer.call.collective = direction;
  transfer.call.root = peer;
  transfer.call.input = transfer.call.output = array + piece.offset;
  transfer.call.bytes = piece.length;
  p2p_.reserve(transfer);
  p2p_.post(transfer);
}

void Uneven::copyOwnPiece(const Call& call, Waiter& waiter) {
  const Range sent = call.pieces->sent[rank_];
  if (sent.length == 0) return;
  const Buffer from = call.input + sent.offset;
  const Buffer to = call.output + call.pieces->received[rank_].offset;
  if (to == from) return;
  if (!staging_.isAccessible(to, 1, 1) || !staging_.isAccessible(from, 1, 1))
    staging_.reserve(CollectiveType::Send, sent.length);
  staging_.copy(to, from, sent.length, waiter);
}

}  // namespace collectives
