#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "comm/sequence_counters.h"
#include "core/signature.h"
#include "runtime/work_queue.h"
#include "transport/group.h"

namespace collectives {

// A call, kept so that it can be put in words later.
struct CallLabel {
  Signature signature;
  std::string name;
  size_t othersInBatch = 0;  // in its batch
};

// Finds out whom a slow call is waiting for, by asking. A rank that is stuck in JavaScript answers
// from its mesh's thread; a stopped one does not answer. A rank that is late because it waits for
// another is not at fault, so the waits are followed to their ends.
class HangDiagnosis {
 public:
  HangDiagnosis(Group& group, const SequenceCounters& counters)
      : group_(group), counters_(counters) {}

  // What this rank waits in, and the last collective that it finished.
  void setCalls(const CallLabel& running, const CallLabel& previous);

  void queryPeers();
  void answerQueries();
  std::optional<Diagnosis> diagnose(bool isFinal);

 private:
  // Where a rank is.
  struct RankProgress {
    struct PeerProgress {
      CallCounts begun;
      bool busy;
    };

    PeerProgress with(int peer) const;

    PeerProgress collectives;         // with any peer that it has only had collectives with
    std::map<int, PeerProgress> p2p;  // with the others
    std::string waitingIn;            // empty if it is in no call
  };

  RankProgress ownProgress() const;
  void collectReplies();
  std::optional<std::vector<int>> awaitedBy(int rank, bool isFinal) const;
  std::string describe(const CallLabel& label) const;
  std::string lastCollective(uint64_t count) const;
  std::string describeProgress(int rank, bool awaitedHere) const;

  Group& group_;
  const SequenceCounters& counters_;

  std::mutex mutex_;
  CallLabel running_;
  CallLabel previous_;
  uint64_t query_ = 0;
  std::map<int, RankProgress> progress_;  // of those that have answered
};

}  // namespace collectives
