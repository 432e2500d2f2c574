#include "backends/ccl/p2p_schedule.h"

#include <algorithm>
#include <map>
#include <utility>

#include "comm/p2p_matching.h"
#include "transport/wire.h"

namespace collectives {
namespace {

// Even ranks come first, so that a ring takes two steps rather than one for each rank.
bool leads(int rank, int peer) { return std::pair(rank % 2, rank) < std::pair(peer % 2, peer); }

struct MatchedQueue {
  P2pQueue queue;
  bool matched = false;  // whether the first transfer has met its counterpart

  // Passes over the transfers that move nothing.
  void update(Group& group) {
    while (!matched && !queue.empty()) {
      Transfer& transfer = *queue.front();
      if (!transfer.call.refusal && !matchSignature(group, transfer)) return;
      matched = !transfer.call.refusal && !transfer.error && transfer.call.bytes > 0;
      if (!matched) queue.pop_front();
    }
  }

  const Call* takeIf(bool wanted) {
    if (!wanted) return nullptr;
    const Call* call = &queue.front()->call;
    queue.pop_front();
    matched = false;
    return call;
  }
};

struct PeerQueues {
  MatchedQueue sends;
  MatchedQueue receives;
};

struct P2pStep {
  int peer;
  const Call* send;
  const Call* receive;
};

std::optional<P2pStep> scheduleStep(Group& group, int peer, PeerQueues& queues) {
  const bool leading = leads(group.rank(), peer);
  // A schedule arrives after the signatures of the transfers that it names. Taking it before the
  // update ensures that the update finds them.
  const auto schedule = leading ? std::nullopt : group.take(peer, Message::Kind::P2pSchedule);
  queues.sends.update(group);
  queues.receives.update(group);

  bool sending = queues.sends.matched;
  bool receiving = queues.receives.matched;
  if (schedule) {
    Reader reader(schedule->bytes);
    receiving = reader.get<bool>();
    sending = reader.get<bool>();
  } else if (leading && (sending || receiving)) {
    group.send(peer, {Message::Kind::P2pSchedule, Writer().put(sending).put(receiving).take(), {}});
  } else {
    return std::nullopt;
  }
  return P2pStep{peer, queues.sends.takeIf(sending), queues.receives.takeIf(receiving)};
}

}  // namespace

void runP2pBatch(Batch& batch, Group& group, Staging& staging, LaunchOrder& launchOrder,
                 Waiter& waiter) {
  std::map<int, PeerQueues> peers;
  for (P2pQueue& queue : p2pQueuesOf(batch, group.rank())) {
    for (const Transfer* transfer : queue) sendSignature(group, *transfer);
    PeerQueues& queues = peers[queue.front()->peer()];
    (queue.front()->outgoing() ? queues.sends : queues.receives).queue = std::move(queue);
  }

  std::optional<P2pStep> next;
  const auto findNext = [&] {
    for (auto entry = peers.begin(); entry != peers.end() && !next;) {
      auto& [peer, queues] = *entry;
      next = scheduleStep(group, peer, queues);
      const bool done = queues.sends.queue.empty() && queues.receives.queue.empty();
      entry = done ? peers.erase(entry) : std::next(entry);
    }
    return next || peers.empty();
  };
  while (!peers.empty()) {
    waiter.await(findNext);
    if (const auto due = std::exchange(next, std::nullopt)) {
      launchOrder.withPeer(due->peer, waiter,
                           [&] { staging.transfer(due->send, due->receive, waiter); });
    }
  }
}

}  // namespace collectives
