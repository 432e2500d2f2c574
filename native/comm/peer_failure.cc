#include "comm/peer_failure.h"

#include <algorithm>

#include "transport/wire.h"

namespace collectives {
namespace {

Error death(int rank) {
  return {ErrorCode::PeerLost,
          "Lost " + describeRanks({rank}) +
              ": its process died, or its host cannot be reached. Its own output may say why. The "
              "other ranks can connect() again",
          {rank}};
}

Error earlyExit(std::vector<int> ranks) {
  std::sort(ranks.begin(), ranks.end());
  return {ErrorCode::PeerLost,
          "Lost " + describeRanks(ranks) +
              ", which exited or closed the communicator before finishing this call. Check that "
              "every rank makes the same number of calls, and awaits them",
          ranks};
}

}  // namespace

void sendShutdownNotice(const Group& group, const SequenceCounters& counters, const Error& cause) {
  for (const int peer : group.peers()) {
    Writer writer;
    writer.put(counters.ended(peer));
    if (cause.code != ErrorCode::Closed) writer.putError(cause);
    group.send(peer, {Message::Kind::Shutdown, writer.take(), {}});
  }
}

std::optional<PeerFailure> failureFromDepartures(const Group& group,
                                                 const SequenceCounters& counters) {
  std::vector<int> leftEarly;
  std::optional<PeerFailure> deferred;
  for (const auto& [rank, notice] : group.departures()) {
    if (!notice) {
      if (!leftEarly.empty()) break;
      return PeerFailure{deferred ? deferred->error : death(rank)};
    }
    Reader reader(*notice);
    const bool covered = reader.get<CallCounts>().covers(counters.begun(rank));
    if (reader.atEnd()) {
      if (!covered) leftEarly.push_back(rank);
    } else if (leftEarly.empty()) {
      if (!deferred) deferred = PeerFailure{reader.getError(), true};
      if (!covered || !counters.busyWith(rank)) return PeerFailure{deferred->error};
    }
  }
  if (leftEarly.empty()) return deferred;
  return PeerFailure{deferred ? deferred->error : earlyExit(leftEarly)};
}

}  // namespace collectives
