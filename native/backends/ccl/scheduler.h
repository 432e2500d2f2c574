#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "backends/ccl/launch_order.h"
#include "backends/ccl/pipeline.h"
#include "backends/ccl/planner.h"
#include "comm/run_check.h"
#include "core/backend.h"

namespace collectives {

// Runs collectives, many at a time. While it waits for the call whose turn it is, it takes those
// that are queued behind, checks a run of them with the peers, and adds them to the pipeline. One
// round of the check is open at a time, while the calls before it are in flight.
//
// What cannot overlap with other calls, such as a mismatch or a self-check, ends the run, and waits
// for its call's turn.
class Scheduler {
 public:
  struct Parts {
    Group& group;
    Dissemination& rounds;
    LaunchOrder& launchOrder;
    Staging& staging;
    Pipeline& pipeline;
    SelfCheck& selfCheck;
    Planner& planner;
    Device* device;    // or null
    CallQueue* queue;  // null if calls must not start before their turn
  };

  Scheduler(const Parts& parts, bool check);

  // This means the same as Backend's, and returns the Placement that holds on every rank.
  uint8_t run(const Call& call, Waiter& waiter);
  // Runs a call that needs only the check. If it returns false, `run` goes on with the call.
  bool runOnCaller(const Call& call, Waiter& waiter);
  bool hasTaken(const Call& call) const {
    return !calls_.empty() && calls_.front().call.get() == &call;
  }

  // Whether no call has been taken and not finished.
  bool isIdle() const { return calls_.empty(); }

 private:
  struct TakenCall {
    std::shared_ptr<const Call> call;
    uint64_t endOfWork = 0;                // in the pipeline's count, once the call is admitted
    uint8_t placement = 0;                 // likewise
    bool needsRoom = false;                // for all of it, because of where the peers' arrays lie
    std::optional<Footprint> footprint{};  // once it has been needed
  };

  enum class Round { None, Open, Ended };

  bool isHeadFinished() const;
  bool step(Waiter& waiter);
  void await(Waiter& waiter);
  bool mayOffer() const;
  void takeQueued();
  bool offer(Waiter& waiter);
  bool offerWithoutRound(Waiter& waiter);
  std::optional<uint8_t> prepare(size_t index);
  bool isInline(const Call& call, uint8_t placement) const;
  bool dependsOnEarlier(size_t index);
  void admitRound(Waiter& waiter);
  bool admit(uint8_t placement, Waiter& waiter);
  void runInline(const Call& call, size_t position, Waiter& waiter);
  void runAlone(Waiter& waiter);
  void releaseIfIdle();

  const Parts parts_;
  const bool checks_;
  RunCheck check_;
  const bool inlines_;  // whether short host arrays travel in the check

  std::deque<TakenCall> calls_;  // in order, from the one whose turn it is
  size_t admitted_ = 0;          // how many of them all ranks have agreed to run
  bool looksAhead_ = false;
  uint64_t seenSubmitted_ = 0;
  Round round_ = Round::None;
  std::vector<const std::byte*> sources_;  // kept, so that a short call need not allocate it

  // What the first call that is not admitted must do alone.
  bool mismatched_ = false;
  std::optional<SelfCheck::Subject> untested_;
  std::optional<Error> shortage_;
};

}  // namespace collectives
