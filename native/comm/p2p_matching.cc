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

std::vector<P2pQueue> p2pQueuesOf(Batch& batch, int rank) {
  std::vector<P2pQueue> queues;
  std::map<std::pair<int, bool>, size_t> indexes;
  for (Transfer& transfer : batch) {
    if (transfer.peer() == rank) continue;
    const auto [index, isNew] =
        indexes.insert({{transfer.peer(), transfer.outgoing()}, queues.size()});
    if (isNew) queues.emplace_back();
    queues[index->second].push_back(&transfer);
  }
  return queues;
}

Signature p2pSignatureOf(const Call& call) {
  Signature signature = signatureOf(call);
  signature.collective = CollectiveType::Send;
  signature.root = 0;
  return signature;
}

void sendSignature(Group& group, const Transfer& transfer) {
  const Side side = sideOf(group.rank(), transfer.call);
  std::string bytes = Writer().put(transfer.number).put(side.signature).putText(side.call).take();
  group.send(transfer.peer(), {kindOf(transfer.outgoing()), std::move(bytes), {}});
}

bool matchSignature(Group& group, Transfer& transfer) {
  while (const auto message = group.take(transfer.peer(), kindOf(!transfer.outgoing()))) {
    Reader reader(message->bytes);
    if (reader.get<uint64_t>() != transfer.number) continue;  // for one that this rank refused
    const Side theirs{transfer.peer(), reader.get<Signature>(), reader.getText()};
    transfer.error = compare(sideOf(group.rank(), transfer.call), theirs);
    return true;
  }
  return false;
}

std::vector<std::pair<Transfer*, Transfer*>> pairWithSelf(Batch& batch, int rank) {
  P2pQueue sends;
  P2pQueue receives;
  for (Transfer& transfer : batch) {
    if (transfer.peer() == rank) (transfer.outgoing() ? sends : receives).push_back(&transfer);
  }
  std::vector<std::pair<Transfer*, Transfer*>> pairs;
  for (; !sends.empty() && !receives.empty(); sends.pop_front(), receives.pop_front()) {
    Transfer* send = sends.front();
    Transfer* receive = receives.front();
    send->error = receive->error = compare(sideOf(rank, send->call), sideOf(rank, receive->call));
    if (!send->error && !send->call.refusal) pairs.emplace_back(send, receive);
  }
  for (Transfer* unmatched : sends.empty() ? receives : sends) {
    unmatched->error =
        Error(ErrorCode::InvalidArgument,
              describeCall(unmatched->call, 1) +
                  " names this rank itself, so it could never finish. Issue the send and "
                  "the receive together: Promise.all([send(...), recv(...)])");
  }
  return pairs;
}

}  // namespace collectives
