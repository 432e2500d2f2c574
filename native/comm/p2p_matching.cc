#include "comm/p2p_matching.h"

#include <map>

#include "comm/consistency_check.h"
#include "transport/wire.h"

namespace collectives {
namespace {

struct Side {
  int rank;
  Signature signature;
  std::string call;

  bool refused() const { return signature.form == Signature::Form::Refused; }
};

Side sideOf(int rank, const Call& call) {
  return {rank, p2pSignatureOf(call), describeCall(call, 1)};
}

std::optional<Error> compare(const Side& ours, const Side& theirs) {
  if (ours.signature == theirs.signature) return std::nullopt;
  const Side& low = ours.rank <= theirs.rank ? ours : theirs;
  const Side& high = ours.rank <= theirs.rank ? theirs : ours;
  const auto line = [](const Side& side) {
    return "\n  " + describeRanks({side.rank}) + ": " + side.call;
  };
  return Error(ErrorCode::Mismatch,
               "A send and its receive differ, so nothing was written:" + line(low) + line(high) +
                   "\nThey must agree on dtype, length and name",
               {low.refused() ? low.rank : high.rank});
}

Message::Kind kindOf(bool outgoing) { return outgoing ? Message::Kind::Send : Message::Kind::Recv; }

}  // namespace

Signature p2pSignatureOf(const Call& call) {
  Signature signature = signatureOf(call);
  signature.collective = CollectiveType::Send;
  signature.root = 0;
  return signature;
}

void sendSignature(Group& group, const Transfer& transfer) {
  const Side side = sideOf(group.rank(), transfer.call);
  Writer writer;
  writer.put(transfer.number).put(transfer.flags).put(side.signature).putText(side.call);
  group.send(transfer.peer(), {kindOf(transfer.outgoing()), writer.take(), {}});
}

bool matchSignature(Group& group, Transfer& transfer) {
  while (const auto message = group.take(transfer.peer(), kindOf(!transfer.outgoing()))) {
    Reader reader(message->bytes);
    if (reader.get<uint64_t>() != transfer.number) continue;  // for one that this rank refused
    transfer.flags &= reader.get<uint8_t>();
    const Side theirs{transfer.peer(), reader.get<Signature>(), reader.getText()};
    transfer.error = compare(sideOf(group.rank(), transfer.call), theirs);
    return true;
  }
  return false;
}

bool matchWithSelf(Transfer& send, Transfer& receive, int rank) {
  const std::optional<Error> mismatch =
      compare(sideOf(rank, send.call), sideOf(rank, receive.call));
  if (!send.error) send.error = mismatch;
  if (!receive.error) receive.error = mismatch;
  return !mismatch && !send.call.refusal;
}

}  // namespace collectives
