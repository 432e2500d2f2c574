#include "comm/hang_diagnosis.h"

#include <algorithm>
#include <set>
#include <utility>

#include "transport/wire.h"

namespace collectives {
namespace {

// Joining counts as the first collective.
constexpr uint64_t kJoining = 1;
constexpr size_t kMostComplaintsShown = 8;

}  // namespace

void RollCall::post(const Label& running, const Label& previous) {
  const std::lock_guard lock(mutex_);
  running_ = running;
  previous_ = previous;
}

void RollCall::ask() {
  const std::lock_guard lock(mutex_);
  positions_.clear();
  group_.sendToAll({Letter::Kind::RollCall, Writer().put(++inquiry_).take(), {}});
}

RollCall::Position::Dealings RollCall::Position::with(int peer) const {
  const auto found = special.find(peer);
  return found == special.end() ? usual : found->second;
}

RollCall::Position RollCall::ownPosition() const {
  Position position{{{ledger_.begun(0).collectives, 0, 0}, ledger_.inCollective()}, {}, ""};
  bool waiting = position.usual.busy;
  for (const int peer : group_.peers()) {
    const Position::Dealings dealings{ledger_.begun(peer), ledger_.busyWith(peer)};
    if (dealings.begun.sends + dealings.begun.receives > 0) position.special[peer] = dealings;
    waiting |= dealings.busy;
  }
  if (waiting) position.waitingIn = describe(running_);
  return position;
}

void RollCall::answer() {
  const std::lock_guard lock(mutex_);
  const Position position = ownPosition();
  Writer writer;
  writer.put(position.usual.begun).put(position.usual.busy).putText(position.waitingIn);
  for (const auto& [peer, dealings] : position.special) {
    writer.put(peer).put(dealings.begun).put(dealings.busy);
  }
  const std::string bytes = writer.take();
  for (const int peer : group_.peers()) {
    while (const auto question = group_.take(peer, Letter::Kind::RollCall)) {
      group_.send(peer, {Letter::Kind::Answer, question->bytes + bytes, {}});
    }
  }
}

void RollCall::collectAnswers() {
  for (const int peer : group_.peers()) {
    while (const auto letter = group_.take(peer, Letter::Kind::Answer)) {
      Reader reader(letter->bytes);
      if (reader.get<uint64_t>() != inquiry_) continue;
      Position& position = positions_[peer];
      position = {{reader.get<Tally>(), reader.get<bool>()}, {}, reader.getText()};
      while (!reader.atEnd()) {
        const int other = reader.get<int>();
        position.special[other] = {reader.get<Tally>(), reader.get<bool>()};
      }
    }
  }
  // One that left in good order has done its part, or the call would have failed by now.
  for (const Group::Departure& departure : group_.departures()) {
    positions_[departure.rank] = {{{UINT64_MAX, UINT64_MAX, UINT64_MAX}, false}, {}, ""};
  }
  positions_[group_.rank()] = ownPosition();
}

// Nothing while an answer may yet come.
std::optional<std::vector<int>> RollCall::awaitedBy(int rank, bool lastTime) const {
  std::vector<int> awaited;
  const auto waiter = positions_.find(rank);
  if (waiter == positions_.end()) return awaited;
  for (int peer = 0; peer < group_.size(); ++peer) {
    const Position::Dealings dealings = waiter->second.with(peer);
    if (peer == rank || !dealings.busy) continue;
    const auto theirs = positions_.find(peer);
    const bool silent = theirs == positions_.end();
    if (silent && !lastTime) return std::nullopt;
    if (silent || !theirs->second.with(rank).begun.covers(dealings.begun)) awaited.push_back(peer);
  }
  return awaited;
}

std::optional<Delay> RollCall::findings(bool lastTime) {
  const std::lock_guard lock(mutex_);
  collectAnswers();
  const auto late = awaitedBy(group_.rank(), lastTime);
  if (!late) return std::nullopt;
  const auto isWaiting = [&](int rank) {
    const auto found = positions_.find(rank);
    return found != positions_.end() && !found->second.waitingIn.empty();
  };

  std::set<int> absent;  // awaited by some rank
  std::set<int> ends;    // waiting for none that is absent
  std::set<int> seen{group_.rank()};
  for (std::vector<int> unvisited{group_.rank()}; !unvisited.empty();) {
    const int rank = unvisited.back();
    unvisited.pop_back();
    auto next = awaitedBy(rank, lastTime);
    if (!next) return std::nullopt;
    absent.insert(next->begin(), next->end());
    if (next->empty()) {
      ends.insert(rank);
      // A partner that has arrived may be held up by another transfer of its batch.
      for (int peer = 0; peer < group_.size() && isWaiting(rank); ++peer) {
        if (positions_.at(rank).with(peer).busy) next->push_back(peer);
      }
    }
    for (const int peer : *next) {
      if (seen.insert(peer).second) unvisited.push_back(peer);
    }
  }

  // Those in no call; else those in one that the backend has not finished; else a circle.
  std::set<int> culprits;
  for (const bool waiting : {false, true}) {
    for (const int rank : absent) {
      if (ends.count(rank) > 0 && isWaiting(rank) == waiting) culprits.insert(rank);
    }
    if (!culprits.empty()) break;
  }
  if (culprits.empty()) culprits.insert(late->begin(), late->end());

  std::map<std::pair<bool, std::string>, std::vector<int>> complaints;  // the culprits' first
  for (const int rank : seen) {
    const bool isLate = std::binary_search(late->begin(), late->end(), rank);
    const bool innocent = culprits.count(rank) == 0;
    if (isLate || !innocent) complaints[{innocent, whereaboutsOf(rank, isLate)}].push_back(rank);
  }
  Delay delay{describe(running_), "", {culprits.begin(), culprits.end()}};
  size_t shown = 0;
  for (const auto& [complaint, ranks] : complaints) {
    if (++shown > kMostComplaintsShown) break;
    delay.reason += describeRanks(ranks) + " " + complaint.second + ". ";
  }
  delay.reason += complaints.empty()
                      ? "every rank reached it, but the backend has not finished it. Check the "
                        "library's logs, or raise the timeout"
                      : "See what is holding that up, or raise the timeout";
  return delay;
}

std::string RollCall::whereaboutsOf(int rank, bool awaitedHere) const {
  const auto found = positions_.find(rank);
  if (found == positions_.end()) {
    return "did not answer, as when a process is stopped (last known " +
           lastCollective(ledger_.ended(0).collectives) + ")";
  }
  const Position& position = found->second;
  return (awaitedHere ? "never reached it (" : "kept other ranks from it (") +
         (position.waitingIn.empty() ? "last " + lastCollective(position.usual.begun.collectives)
                                     : "waiting in " + position.waitingIn) +
         ")";
}

std::string RollCall::lastCollective(uint64_t count) const {
  if (count <= kJoining) return "collective: none since joining";
  const std::string number = "collective: number " + std::to_string(count - kJoining);
  // Ranks make the same collectives, so this rank's last one is also theirs.
  return count == ledger_.ended(0).collectives ? number + ", " + describe(previous_) : number;
}

std::string RollCall::describe(const Label& label) const {
  if (ledger_.ended(0).collectives < kJoining) return "Joining";
  std::string call = collectives::describe(label.signature, label.name, group_.size());
  if (label.companions == 0) return call;
  return call + " with " + std::to_string(label.companions) + " more in its batch";
}

}  // namespace collectives
