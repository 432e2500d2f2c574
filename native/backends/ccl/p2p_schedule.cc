#include "backends/ccl/p2p_schedule.h"

#include <iterator>
#include <utility>

#include "transport/wire.h"

namespace collectives {
namespace {

// Even ranks come first, so that a ring takes two steps rather than one for each rank.
bool leads(int rank, int peer) { return std::pair(rank % 2, rank) < std::pair(peer % 2, peer); }

}  // namespace

void P2pSchedule::Lane::update(Group& group) {
  while (!matched && !queue.empty()) {
    Transfer& transfer = *queue.front();
    if (!transfer.call.refusal && !matchSignature(group, transfer)) return;
    matched = !transfer.call.refusal && !transfer.error && transfer.call.bytes > 0;
    if (!matched) takeIf(true)->finish();
  }
}

Transfer* P2pSchedule::Lane::takeIf(bool wanted) {
  if (!wanted) return nullptr;
  Transfer* transfer = queue.front();
  queue.pop_front();
  matched = false;
  return transfer;
}

void P2pSchedule::post(Transfer& transfer) {
  sendSignature(group_, transfer);
  Lanes& lanes = peers_[transfer.peer()];
  (transfer.outgoing() ? lanes.sends : lanes.receives).queue.push_back(&transfer);
}

void P2pSchedule::progress(FunctionRef<bool()> interrupted, Waiter& waiter) {
  while (!peers_.empty() && !interrupted()) {
    std::optional<Exchange> next;
    waiter.await([&] { return next || (next = findNext()) || peers_.empty() || interrupted(); });
    if (next) run(*next, waiter);
  }
}

std::optional<P2pSchedule::Exchange> P2pSchedule::findNext() {
  std::optional<Exchange> next;
  for (auto entry = peers_.begin(); entry != peers_.end() && !next;) {
    auto& [peer, lanes] = *entry;
    next = scheduleWith(peer, lanes);
    const bool done = lanes.sends.queue.empty() && lanes.receives.queue.empty();
    entry = done ? peers_.erase(entry) : std::next(entry);
  }
  return next;
}

std::optional<P2pSchedule::Exchange> P2pSchedule::scheduleWith(int peer, Lanes& lanes) {
  const bool leading = leads(group_.rank(), peer);
  // A schedule arrives after the signatures of the transfers that it names. Taking it before the
  // update ensures that the update finds them.
  const auto schedule = leading ? std::nullopt : group_.take(peer, Message::Kind::P2pSchedule);
  lanes.sends.update(group_);
  lanes.receives.update(group_);
  bool sending = lanes.sends.matched;
  bool receiving = lanes.receives.matched;
  if (schedule) {
    Reader reader(schedule->bytes);
    receiving = reader.get<bool>();
    sending = reader.get<bool>();
  } else if (leading && (sending || receiving)) {
    group_.send(peer,
                {Message::Kind::P2pSchedule, Writer().put(sending).put(receiving).take(), {}});
  } else {
    return std::nullopt;
  }
  return Exchange{peer, lanes.sends.takeIf(sending), lanes.receives.takeIf(receiving)};
}

void P2pSchedule::run(const Exchange& exchange, Waiter& waiter) {
  const auto callOf = [](const Transfer* transfer) { return transfer ? &transfer->call : nullptr; };
  launchOrder_.withPeer(exchange.peer, waiter, [&] {
    staging_.transfer(callOf(exchange.send), callOf(exchange.receive), waiter);
  });
  for (Transfer* transfer : {exchange.send, exchange.receive}) {
    if (transfer != nullptr) transfer->finish();
  }
}

}  // namespace collectives
