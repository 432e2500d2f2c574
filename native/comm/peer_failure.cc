#include "comm/peer_failure.h"

#include <algorithm>

#include "transport/wire.h"

namespace collectives {
namespace {

Error death(int rank) {
  return {ErrorCode::PeerLost,
          "Lost " + describeRanks({rank}) +
              ": its process died, or its host cannot be reached. Its own output may say why. The "
              "other ranks can connect() anew",
          {rank}};
}

Error earlyExit(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  return {ErrorCode::PeerLost,
          "Lost " + describeRanks(ranks) +
              ", which exited or closed the communicator before finishing this call. Check that "
              "every rank makes as many calls, and awaits them",
          ranks};
}

}  // namespace

void sayFarewell(const Group& group, const Ledger& ledger, const Error& cause) {
  for (const int peer : group.peers()) {
    Writer writer;
    writer.put(ledger.ended(peer));
    if (cause.code != ErrorCode::Closed) writer.putError(cause);
    group.send(peer, {Letter::Kind::Farewell, writer.take(), {}});
  }
}

std::optional<Consequence> consequenceOfDepartures(const Group& group, const Ledger& ledger) {
  std::vector<int> leftEarly;
  std::optional<Consequence> deferred;
  for (const auto& [rank, farewell] : group.departures()) {
    // Only the first cause is named: whatever came later may have followed from it.
    if (!farewell) {
      if (!leftEarly.empty()) break;
      return Consequence{deferred ? deferred->error : death(rank)};
    }
    Reader reader(*farewell);
    const bool covered = reader.get<Tally>().covers(ledger.begun(rank));
    if (reader.atEnd()) {
      if (!covered) leftEarly.push_back(rank);
    } else if (leftEarly.empty()) {
      if (!deferred) deferred = Consequence{reader.getError(), true};
      if (!covered || !ledger.busyWith(rank)) return Consequence{deferred->error};
    }
  }
  if (leftEarly.empty()) return deferred;
  return Consequence{deferred ? deferred->error : earlyExit(leftEarly)};
}

}  // namespace collectives
