#include "backends/ccl/p2p_schedule.h"

#include <algorithm>
#include <map>
#include <utility>

#include "comm/p2p_matching.h"
#include "transport/wire.h"

namespace collectives {
namespace {

// Even ranks come first, so that a ring takes two steps rather than one for each rank.
bool invites(int rank, int peer) { return std::pair(rank % 2, rank) < std::pair(peer % 2, peer); }

struct MatchedLane {
  Lane lane;
  bool matched = false;  // the first transfer

  // Passes over the transfers that move nothing.
  void update(Group& group) {
    while (!matched && !lane.empty()) {
      Transfer& transfer = *lane.front();
      if (!transfer.call.refusal && !matchTerms(group, transfer)) return;
      matched = !transfer.call.refusal && !transfer.error && transfer.call.bytes > 0;
      if (!matched) lane.pop_front();
    }
  }

  const Call* takeIf(bool wanted) {
    if (!wanted) return nullptr;
    const Call* call = &lane.front()->call;
    lane.pop_front();
    matched = false;
    return call;
  }
};

struct Partner {
  MatchedLane sends;
  MatchedLane receives;
};

struct Appointment {
  int peer;
  const Call* send;
  const Call* receive;
};

std::optional<Appointment> arrange(Group& group, int peer, Partner& partner) {
  const bool inviting = invites(group.rank(), peer);
  // The terms of what it names came before it, so this must come before the update.
  const auto invitation = inviting ? std::nullopt : group.take(peer, Letter::Kind::Turn);
  partner.sends.update(group);
  partner.receives.update(group);

  bool sending = partner.sends.matched;
  bool receiving = partner.receives.matched;
  if (invitation) {
    Reader reader(invitation->bytes);
    receiving = reader.get<bool>();
    sending = reader.get<bool>();
  } else if (inviting && (sending || receiving)) {
    group.send(peer, {Letter::Kind::Turn, Writer().put(sending).put(receiving).take(), {}});
  } else {
    return std::nullopt;
  }
  return Appointment{peer, partner.sends.takeIf(sending), partner.receives.takeIf(receiving)};
}

}  // namespace

void runBatch(Batch& batch, Group& group, Staging& staging, Turns& turns, Waiter& waiter) {
  std::map<int, Partner> partners;
  for (Lane& lane : lanesOf(batch, group.rank())) {
    for (const Transfer* transfer : lane) postTerms(group, *transfer);
    Partner& partner = partners[lane.front()->peer()];
    (lane.front()->outgoing() ? partner.sends : partner.receives).lane = std::move(lane);
  }

  std::optional<Appointment> next;
  const auto findNext = [&] {
    for (auto entry = partners.begin(); entry != partners.end() && !next;) {
      auto& [peer, partner] = *entry;
      next = arrange(group, peer, partner);
      const bool done = partner.sends.lane.empty() && partner.receives.lane.empty();
      entry = done ? partners.erase(entry) : std::next(entry);
    }
    return next || partners.empty();
  };
  while (!partners.empty()) {
    waiter.await(findNext);
    if (const auto due = std::exchange(next, std::nullopt)) {
      turns.withPeer(due->peer, waiter, [&] { staging.transfer(due->send, due->receive, waiter); });
    }
  }
}

}  // namespace collectives
