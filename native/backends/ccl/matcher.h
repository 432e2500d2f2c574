// Work that one rank has queued on its card and another has not can neither finish nor be
// cancelled, and it holds up every communicator that shares its hardware queue. The consistency
// check cannot prevent that alone, since a rank may abort just after it has agreed to a call.
//
// So when a communicator fails or closes, each rank stops queuing and tells the others how far it
// got. Those that are behind then queue their side of the rest, on scratch memory. They do so only
// once every rank has stopped, so no rank takes the meaningless result for an answer.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "backends/ccl/step.h"
#include "backends/ccl/vendor.h"
#include "transport/group.h"

namespace collectives {

// Keeps count of what this rank gives the library, and works out what it lacks.
class Matcher {
 public:
  // What peers have queued and this rank has not. The addresses are not set.
  struct Missing {
    std::vector<P2pRequest> transfers;
    std::vector<Step> steps;
  };

  // One that is not `enabled` never asks for any work.
  Matcher(Group& group, bool enabled);

  // The executor calls these before it gives the library the work. Once stopped, they throw
  // Interrupted.
  void onIssue(const Step& step);
  void onIssue(const std::vector<P2pRequest>& requests);
  // It calls this when the library has finished some work, and before it uses the results. That
  // throws likewise.
  void onProgress(bool allFinished);
  // After an error in queuing, nobody knows what the library has.
  void setCountsKnown(bool known);

  // Stops this rank, and tells its peers. Any thread may call it.
  void stop();

  // These are for the executor, after `stop`. The first returns whether all peers have stopped.
  bool havePeersStopped();
  // Returns whether the work can never be matched, as when a peer has died.
  bool isHopeless();
  // Call it once all peers have stopped.
  Missing missing() const;

 private:
  // The transfers with one peer in one direction. At most one of them is unfinished.
  struct Lane {
    uint64_t issued = 0;
    size_t lastCount = 0;
  };
  struct PeerLanes {
    Lane sends;
    Lane receives;
  };
  // What one rank tells another.
  struct Report {
    bool known;
    bool unfinished;
    uint64_t steps;
    PeerLanes lanes;
    std::vector<Step> latest;
  };

  std::unique_lock<std::mutex> lockUnlessStopped();
  static Report unpack(const std::string& bytes);

  Group& group_;
  const bool enabled_;

  std::mutex mutex_;  // for `stop`. Only the executor writes to what follows, but for `stopped_`.
  bool stopped_ = false;
  bool known_ = true;
  bool unfinished_ = false;
  uint64_t steps_ = 0;
  std::deque<Step> latest_;
  std::vector<PeerLanes> lanes_;

  std::vector<std::optional<Report>> reports_;  // by peer
};

}  // namespace collectives
