#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "comm/call_log.h"
#include "comm/sequence_counters.h"
#include "core/signature.h"
#include "runtime/work_queue.h"
#include "transport/group.h"

namespace collectives {

// A call, kept so that it can be put in words later.
struct CallLabel {
  Signature signature;
  std::string name;
  size_t othersInBatch = 0;
};

// Finds out which ranks a slow call is waiting for, by asking each peer which call it is in. A rank
// that is stuck in JavaScript still answers, from its mesh's thread, and a stopped one does not. A
// rank that is late only because it waits for another is not at fault, so the diagnosis follows the
// wait-for graph to its ends.
class HangDiagnosis {
 public:
  HangDiagnosis(Group& group, const SequenceCounters& counters, const CallLog& log,
                WorkQueue& queue)
      : group_(group), counters_(counters), log_(log), queue_(queue) {}

  // Records the call that this rank is in, and the last collective that it finished.
  void setCalls(const CallLabel& running, const CallLabel& previous);

  // Returns a number for the query. A timeout and a status report may each have one open.
  uint64_t queryPeers();
  void answerQueries();

  // These go by the replies to that query or to later ones. They return nothing while a reply that
  // matters is missing, unless `isFinal`.
  std::optional<Diagnosis> diagnose(uint64_t query, bool isFinal);
  std::optional<std::vector<int>> awaitedPeers(uint64_t query, bool isFinal);

  // Puts in words the send or the receive that a running batch waits for.
  std::string runningTransfer();

 private:
  // How far a rank has got.
  struct RankProgress {
    struct PeerProgress {
      CallCounts begun;
      bool busy;  // whether its running call involves that peer
    };

    PeerProgress with(int peer) const;

    PeerProgress collectives;         // with any peer that it has only had collectives with
    std::map<int, PeerProgress> p2p;  // with the others
    std::string waitingIn;            // empty if it is in no call
    std::string queuedBehind;         // empty if nothing is
    std::string lastCalls{};
  };

  // The part of the wait-for graph that can be reached from this rank.
  struct WaitGraph {
    std::set<int> reached;
    std::set<int> late;    // ranks that have not arrived at a call in which another waits
    std::set<int> leaves;  // ranks that wait for no late rank
  };

  RankProgress ownProgress() const;
  void collectReplies(uint64_t query);
  std::optional<std::vector<int>> awaitedBy(int rank, bool isFinal) const;
  bool isInCall(int rank) const;
  std::optional<WaitGraph> followWaits(bool isFinal) const;
  std::set<int> blame(const WaitGraph& graph) const;
  std::string describeDeadlock(const WaitGraph& graph) const;
  std::string describe(const CallLabel& label) const;
  std::string lastCollective(uint64_t count) const;
  std::string describeProgress(int rank, bool awaitedHere) const;
  std::string describeLastCalls(const std::set<int>& blamed) const;

  Group& group_;
  const SequenceCounters& counters_;
  const CallLog& log_;
  WorkQueue& queue_;

  std::mutex mutex_;
  CallLabel running_;
  CallLabel previous_;
  uint64_t query_ = 0;
  std::map<int, std::pair<uint64_t, RankProgress>> replies_;  // the latest, with its query
  std::map<int, RankProgress> progress_;  // of those that have answered the query in hand
};

}  // namespace collectives
