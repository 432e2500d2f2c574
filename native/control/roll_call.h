#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "control/group.h"
#include "control/ledger.h"
#include "core/queue.h"
#include "core/signature.h"

namespace collectives {

// A call, kept so that it can be put in words later.
struct Label {
  Signature signature;
  std::string name;
  size_t companions = 0;  // in its batch
};

// Finds out whom a slow call is waiting for, by asking. A rank that is stuck in JavaScript answers
// from its mesh's thread; a stopped one does not answer.
class RollCall {
 public:
  RollCall(Group& group, const Ledger& ledger) : group_(group), ledger_(ledger) {}

  // What this rank waits in, and the last collective that it finished.
  void post(const Label& running, const Label& previous);

  void ask();
  void answer();
  std::optional<Delay> findings(bool lastTime);

 private:
  struct Answer {
    Tally reached;
    std::string waitingIn;
  };

  void collectAnswers();
  std::string describe(const Label& label) const;
  std::string lastCollective(uint64_t count, int peer) const;
  std::optional<std::string> complaintAbout(int peer) const;

  Group& group_;
  const Ledger& ledger_;

  std::mutex mutex_;
  Label running_;
  Label previous_;
  uint64_t inquiry_ = 0;
  std::map<int, Answer> answers_;
};

}  // namespace collectives
