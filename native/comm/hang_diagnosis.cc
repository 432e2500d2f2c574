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
constexpr size_t kLastCallsShown = 4;

}  // namespace

void HangDiagnosis::setCalls(const CallLabel& running, const CallLabel& previous) {
  const std::lock_guard lock(mutex_);
  running_ = running;
  previous_ = previous;
}

uint64_t HangDiagnosis::queryPeers() {
  const std::lock_guard lock(mutex_);
  group_.sendToAll({Message::Kind::ProgressQuery, Writer().put(++query_).take(), {}});
  return query_;
}

HangDiagnosis::RankProgress::PeerProgress HangDiagnosis::RankProgress::with(int peer) const {
  const auto found = p2p.find(peer);
  return found == p2p.end() ? collectives : found->second;
}

HangDiagnosis::RankProgress HangDiagnosis::ownProgress() const {
  RankProgress progress{
      {{counters_.begun(0).collectives, 0, 0}, counters_.inCollective()}, {}, "", ""};
  const WorkQueue::Backlog backlog = queue_.backlog();
  bool waiting = progress.collectives.busy;
  for (const int peer : group_.peers()) {
    // A rank whose batch is still open is in its own code, and may yet post what a peer needs.
    const bool busy = counters_.busyWith(peer) && !backlog.headIsGrowing;
    const RankProgress::PeerProgress withPeer{counters_.begun(peer), busy};
    if (withPeer.begun.sends + withPeer.begun.receives > 0) progress.p2p[peer] = withPeer;
    waiting |= withPeer.busy;
  }
  if (waiting) progress.waitingIn = describe(running_);
  progress.queuedBehind = backlog.next;
  if (backlog.waiting > 1)
    progress.queuedBehind += " and " + std::to_string(backlog.waiting - 1) + " more";
  for (const CallLog::Entry& entry : log_.last(kLastCallsShown)) {
    if (entry.endedAgo)
      progress.lastCalls += (progress.lastCalls.empty() ? "" : ", then ") + entry.call;
  }
  return progress;
}

void HangDiagnosis::answerQueries() {
  const std::lock_guard lock(mutex_);
  const RankProgress progress = ownProgress();
  Writer writer;
  writer.put(progress.collectives.begun)
      .put(progress.collectives.busy)
      .putText(progress.waitingIn)
      .putText(progress.queuedBehind)
      .putText(progress.lastCalls);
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

void HangDiagnosis::collectReplies(uint64_t query) {
  progress_.clear();
  for (const int peer : group_.peers()) {
    while (const auto message = group_.take(peer, Message::Kind::ProgressReply)) {
      Reader reader(message->bytes);
      auto& [answered, progress] = replies_[peer];
      answered = reader.get<uint64_t>();
      progress = {{reader.get<CallCounts>(), reader.get<bool>()},
                  {},
                  reader.getText(),
                  reader.getText(),
                  reader.getText()};
      while (!reader.atEnd()) {
        const int other = reader.get<int>();
        progress.p2p[other] = {reader.get<CallCounts>(), reader.get<bool>()};
      }
    }
  }
  for (const auto& [peer, reply] : replies_) {
    if (reply.first >= query) progress_[peer] = reply.second;
  }
  // A rank that has departed has done its part, or the call would have failed by now.
  for (const Group::Departure& departure : group_.departures()) {
    progress_[departure.rank] = {{{UINT64_MAX, UINT64_MAX, UINT64_MAX}, false}, {}, "", ""};
  }
  progress_[group_.rank()] = ownProgress();
}

// Returns the peers that have not reached the call that `rank` is in, or nothing while a reply may
// yet come.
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

bool HangDiagnosis::isInCall(int rank) const {
  const auto found = progress_.find(rank);
  return found != progress_.end() && !found->second.waitingIn.empty();
}

// Returns nothing while a reply may yet come.
std::optional<HangDiagnosis::WaitGraph> HangDiagnosis::followWaits(bool isFinal) const {
  WaitGraph graph{{group_.rank()}, {}, {}};
  for (std::vector<int> unvisited{group_.rank()}; !unvisited.empty();) {
    const int rank = unvisited.back();
    unvisited.pop_back();
    auto next = awaitedBy(rank, isFinal);
    if (!next) return std::nullopt;
    graph.late.insert(next->begin(), next->end());
    if (next->empty()) {
      graph.leaves.insert(rank);
      // A partner that has arrived may still be held up by another transfer of its batch.
      for (int peer = 0; peer < group_.size() && isInCall(rank); ++peer) {
        if (progress_.at(rank).with(peer).busy) next->push_back(peer);
      }
    }
    for (const int peer : *next) {
      if (graph.reached.insert(peer).second) unvisited.push_back(peer);
    }
  }
  return graph;
}

// Blames the late ranks that are in no call, since they are busy in JavaScript or stopped. If there
// are none, it blames those that are in an earlier call, which everyone has reached but the backend
// has not finished. If there are none of those either, every late rank waits for another.
std::set<int> HangDiagnosis::blame(const WaitGraph& graph) const {
  for (const bool inCall : {false, true}) {
    std::set<int> blamed;
    for (const int rank : graph.late) {
      if (graph.leaves.count(rank) > 0 && isInCall(rank) == inCall) blamed.insert(rank);
    }
    if (!blamed.empty()) return blamed;
  }
  return {};
}

std::string HangDiagnosis::describeDeadlock(const WaitGraph& graph) const {
  std::string text = "the ranks are deadlocked, each waiting for another:";
  size_t shown = 0;
  for (const int rank : graph.reached) {
    if (!isInCall(rank)) continue;
    if (++shown > kMaxReportsShown) continue;
    const RankProgress& progress = progress_.at(rank);
    text += "\n  " + describeRanks({rank}) + " is waiting in " + progress.waitingIn;
    if (!progress.queuedBehind.empty())
      text += ", with " + progress.queuedBehind + " queued behind it";
  }
  if (shown > kMaxReportsShown)
    text += "\n  and " + std::to_string(shown - kMaxReportsShown) + " more";
  return text + "\nIssue a send and a receive together, with no await or collective between them";
}

std::optional<std::vector<int>> HangDiagnosis::awaitedPeers(uint64_t query, bool isFinal) {
  const std::lock_guard lock(mutex_);
  collectReplies(query);
  return awaitedBy(group_.rank(), isFinal);
}

std::string HangDiagnosis::runningTransfer() {
  const std::lock_guard lock(mutex_);
  // A batch on its caller's thread does not say which transfer it is in.
  return queue_.idle() || !isP2p(running_.signature.collective) ? "a send or a receive"
                                                                : describe(running_);
}

std::optional<Diagnosis> HangDiagnosis::diagnose(uint64_t query, bool isFinal) {
  const std::lock_guard lock(mutex_);
  collectReplies(query);
  const auto awaited = awaitedBy(group_.rank(), isFinal);
  const auto graph = followWaits(isFinal);
  if (!awaited || !graph) return std::nullopt;
  const std::set<int> blamed = blame(*graph);
  if (blamed.empty() && !graph->late.empty())
    return Diagnosis{describe(running_), describeDeadlock(*graph), *awaited};

  // Ranks with the same report are listed together. The key sorts those that are blamed first.
  std::map<std::pair<bool, std::string>, std::vector<int>> reports;
  for (const int rank : graph->reached) {
    const bool awaitedHere = std::binary_search(awaited->begin(), awaited->end(), rank);
    const bool notBlamed = blamed.count(rank) == 0;
    if (awaitedHere || !notBlamed)
      reports[{notBlamed, describeProgress(rank, awaitedHere)}].push_back(rank);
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
  diagnosis.reason += describeLastCalls(blamed);
  return diagnosis;
}

// Shows how far a blamed rank's program got. If none can tell, this rank's is the next best guide.
std::string HangDiagnosis::describeLastCalls(const std::set<int>& blamed) const {
  const auto answered = std::find_if(blamed.begin(), blamed.end(),
                                     [&](int rank) { return progress_.count(rank) > 0; });
  const int rank = answered == blamed.end() ? group_.rank() : *answered;
  const std::string& calls = progress_.at(rank).lastCalls;
  return calls.empty() ? "" : ". The last calls of " + describeRanks({rank}) + " were " + calls;
}

std::string HangDiagnosis::describeProgress(int rank, bool awaitedHere) const {
  const auto found = progress_.find(rank);
  if (found == progress_.end()) {
    const std::vector<Group::Member>& members = group_.members();
    const bool isRemote = members[rank].host != members[group_.rank()].host;
    return std::string("did not answer, as when a process is stopped") +
           (isRemote ? " or its host cannot be reached" : "") + " (last known " +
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
