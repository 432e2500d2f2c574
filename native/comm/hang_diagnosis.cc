#include "comm/hang_diagnosis.h"

#include <algorithm>
#include <set>
#include <utility>

#include "transport/wire.h"

namespace collectives {
namespace {

// Joining counts as the first collective.
constexpr uint64_t kJoining = 1;
constexpr size_t kMaxReportsShown = 8;

}  // namespace

void HangDiagnosis::setCalls(const CallLabel& running, const CallLabel& previous) {
  const std::lock_guard lock(mutex_);
  running_ = running;
  previous_ = previous;
}

void HangDiagnosis::queryPeers() {
  const std::lock_guard lock(mutex_);
  progress_.clear();
  group_.sendToAll({Message::Kind::ProgressQuery, Writer().put(++query_).take(), {}});
}

HangDiagnosis::RankProgress::PeerProgress HangDiagnosis::RankProgress::with(int peer) const {
  const auto found = p2p.find(peer);
  return found == p2p.end() ? collectives : found->second;
}

HangDiagnosis::RankProgress HangDiagnosis::ownProgress() const {
  RankProgress progress{{{counters_.begun(0).collectives, 0, 0}, counters_.inCollective()}, {}, ""};
  bool waiting = progress.collectives.busy;
  for (const int peer : group_.peers()) {
    const RankProgress::PeerProgress withPeer{counters_.begun(peer), counters_.busyWith(peer)};
    if (withPeer.begun.sends + withPeer.begun.receives > 0) progress.p2p[peer] = withPeer;
    waiting |= withPeer.busy;
  }
  if (waiting) progress.waitingIn = describe(running_);
  return progress;
}

void HangDiagnosis::answerQueries() {
  const std::lock_guard lock(mutex_);
  const RankProgress progress = ownProgress();
  Writer writer;
  writer.put(progress.collectives.begun).put(progress.collectives.busy).putText(progress.waitingIn);
  for (const auto& [peer, withPeer] : progress.p2p) {
    writer.put(peer).put(withPeer.begun).put(withPeer.busy);
  }
  const std::string bytes = writer.take();
  for (const int peer : group_.peers()) {
    while (const auto query = group_.take(peer, Message::Kind::ProgressQuery)) {
      group_.send(peer, {Message::Kind::ProgressReply, query->bytes + bytes, {}});
    }
  }
}

void HangDiagnosis::collectReplies() {
  for (const int peer : group_.peers()) {
    while (const auto message = group_.take(peer, Message::Kind::ProgressReply)) {
      Reader reader(message->bytes);
      if (reader.get<uint64_t>() != query_) continue;
      RankProgress& progress = progress_[peer];
      progress = {{reader.get<CallCounts>(), reader.get<bool>()}, {}, reader.getText()};
      while (!reader.atEnd()) {
        const int other = reader.get<int>();
        progress.p2p[other] = {reader.get<CallCounts>(), reader.get<bool>()};
      }
    }
  }
  // One that left in good order has done its part, or the call would have failed by now.
  for (const Group::Departure& departure : group_.departures()) {
    progress_[departure.rank] = {{{UINT64_MAX, UINT64_MAX, UINT64_MAX}, false}, {}, ""};
  }
  progress_[group_.rank()] = ownProgress();
}

// Nothing while an answer may yet come.
std::optional<std::vector<int>> HangDiagnosis::awaitedBy(int rank, bool isFinal) const {
  std::vector<int> awaited;
  const auto waiter = progress_.find(rank);
  if (waiter == progress_.end()) return awaited;
  for (int peer = 0; peer < group_.size(); ++peer) {
    const RankProgress::PeerProgress withPeer = waiter->second.with(peer);
    if (peer == rank || !withPeer.busy) continue;
    const auto theirs = progress_.find(peer);
    const bool silent = theirs == progress_.end();
    if (silent && !isFinal) return std::nullopt;
    if (silent || !theirs->second.with(rank).begun.covers(withPeer.begun)) awaited.push_back(peer);
  }
  return awaited;
}

std::optional<Diagnosis> HangDiagnosis::diagnose(bool isFinal) {
  const std::lock_guard lock(mutex_);
  collectReplies();
  const auto late = awaitedBy(group_.rank(), isFinal);
  if (!late) return std::nullopt;
  const auto isWaiting = [&](int rank) {
    const auto found = progress_.find(rank);
    return found != progress_.end() && !found->second.waitingIn.empty();
  };

  std::set<int> absent;  // awaited by some rank
  std::set<int> ends;    // waiting for none that is absent
  std::set<int> seen{group_.rank()};
  for (std::vector<int> unvisited{group_.rank()}; !unvisited.empty();) {
    const int rank = unvisited.back();
    unvisited.pop_back();
    auto next = awaitedBy(rank, isFinal);
    if (!next) return std::nullopt;
    absent.insert(next->begin(), next->end());
    if (next->empty()) {
      ends.insert(rank);
      // A partner that has arrived may be held up by another transfer of its batch.
      for (int peer = 0; peer < group_.size() && isWaiting(rank); ++peer) {
        if (progress_.at(rank).with(peer).busy) next->push_back(peer);
      }
    }
    for (const int peer : *next) {
      if (seen.insert(peer).second) unvisited.push_back(peer);
    }
  }

  // Those in no call; else those in one that the backend has not finished; else a circle.
  std::set<int> blamed;
  for (const bool waiting : {false, true}) {
    for (const int rank : absent) {
      if (ends.count(rank) > 0 && isWaiting(rank) == waiting) blamed.insert(rank);
    }
    if (!blamed.empty()) break;
  }
  if (blamed.empty()) blamed.insert(late->begin(), late->end());

  std::map<std::pair<bool, std::string>, std::vector<int>> reports;  // the culprits' first
  for (const int rank : seen) {
    const bool isLate = std::binary_search(late->begin(), late->end(), rank);
    const bool notBlamed = blamed.count(rank) == 0;
    if (isLate || !notBlamed) reports[{notBlamed, describeProgress(rank, isLate)}].push_back(rank);
  }
  Diagnosis diagnosis{describe(running_), "", {blamed.begin(), blamed.end()}};
  size_t shown = 0;
  for (const auto& [report, ranks] : reports) {
    if (++shown > kMaxReportsShown) break;
    diagnosis.reason += describeRanks(ranks) + " " + report.second + ". ";
  }
  diagnosis.reason += reports.empty()
                          ? "every rank reached it, but the backend has not finished it. Check the "
                            "library's logs, or raise the timeout"
                          : "See what is holding that up, or raise the timeout";
  return diagnosis;
}

std::string HangDiagnosis::describeProgress(int rank, bool awaitedHere) const {
  const auto found = progress_.find(rank);
  if (found == progress_.end()) {
    return "did not answer, as when a process is stopped (last known " +
           lastCollective(counters_.ended(0).collectives) + ")";
  }
  const RankProgress& progress = found->second;
  return (awaitedHere ? "never reached it (" : "kept other ranks from it (") +
         (progress.waitingIn.empty()
              ? "last " + lastCollective(progress.collectives.begun.collectives)
              : "waiting in " + progress.waitingIn) +
         ")";
}

std::string HangDiagnosis::lastCollective(uint64_t count) const {
  if (count <= kJoining) return "collective: none since joining";
  const std::string number = "collective: number " + std::to_string(count - kJoining);
  // Ranks make the same collectives, so this rank's last one is also theirs.
  return count == counters_.ended(0).collectives ? number + ", " + describe(previous_) : number;
}

std::string HangDiagnosis::describe(const CallLabel& label) const {
  if (counters_.ended(0).collectives < kJoining) return "Joining";
  std::string call = collectives::describe(label.signature, label.name, group_.size());
  if (label.othersInBatch == 0) return call;
  return call + " with " + std::to_string(label.othersInBatch) + " more in its batch";
}

}  // namespace collectives
