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
struct Label {
  Signature signature;
  std::string name;
  size_t companions = 0;  // in its batch
};

// Finds out whom a slow call is waiting for, by asking. A rank that is stuck in JavaScript answers
// from its mesh's thread; a stopped one does not answer. A rank that is late because it waits for
// another is not at fault, so the waits are followed to their ends.
class RollCall {
 public:
  RollCall(Group& group, const Ledger& ledger) : group_(group), ledger_(ledger) {}

  // What this rank waits in, and the last collective that it finished.
  void post(const Label& running, const Label& previous);

  void ask();
  void answer();
  std::optional<Delay> findings(bool lastTime);

 private:
  // Where a rank is.
  struct Position {
    struct Dealings {
      Tally begun;
      bool busy;
    };

    Dealings with(int peer) const;

    Dealings usual;                   // with any peer that it has only had collectives with
    std::map<int, Dealings> special;  // with the others
    std::string waitingIn;            // empty if it is in no call
  };

  Position ownPosition() const;
  void collectAnswers();
  std::optional<std::vector<int>> awaitedBy(int rank, bool lastTime) const;
  std::string describe(const Label& label) const;
  std::string lastCollective(uint64_t count) const;
  std::string whereaboutsOf(int rank, bool awaitedHere) const;

  Group& group_;
  const Ledger& ledger_;

  std::mutex mutex_;
  Label running_;
  Label previous_;
  uint64_t inquiry_ = 0;
  std::map<int, Position> positions_;  // of those that have answered
};

}  // namespace collectives
