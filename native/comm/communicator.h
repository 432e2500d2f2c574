#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include "comm/hang_diagnosis.h"
#include "comm/sequence_counters.h"
#include "core/backend.h"
#include "runtime/work_queue.h"
#include "transport/group.h"

namespace collectives {

// A queue whose tasks involve other ranks. It fails when they do, and tells them when it does.
// See tasks.h for what it runs; the first must be an OpenTask.
class Communicator final : public WorkQueue, private Group::Observer {
 public:
  static std::shared_ptr<Communicator> create(std::unique_ptr<Group> group,
                                              std::unique_ptr<Backend> backend);
  Communicator(std::unique_ptr<Group> group, std::unique_ptr<Backend> backend);
  ~Communicator() override { group_->leave(); }

  Group& group() const { return *group_; }
  Backend& backend() const { return *backend_; }

  // False if the task must still be submitted.
  bool tryOnCaller(Task& task, Budget budget) {
    return runsOnCaller_ && WorkQueue::tryOnCaller(task, budget);
  }

  void abort(const std::string& reason);

  // For the mock: keeps this rank's calls from ever arriving.
  void stall() { stalled_ = true; }

  void wake() override;

  // For tasks: does `run` as this rank's part in a Call or a Batch. If `run` returns false, the
  // turn goes on when this is called again.
  template <typename Work, typename Fragment>
  bool inTurn(Work& work, Waiter& waiter, Fragment run) {
    if (!turnOpen_) {
      label(work);
      if (stalled_.load(std::memory_order_relaxed)) holdBack(waiter);
      counters_.begin(work);
      turnOpen_ = true;
    }
    if (!waiter.onCaller() || group_->anyoneDeparted()) checkIn(waiter);
    try {
      if (!run()) return false;
    } catch (const Recoverable&) {
      endTurn(work);
      throw;
    }
    endTurn(work);
    return true;
  }

 private:
  void label(const Call& call) {
    running_.signature = signatureOf(call);
    if (!call.name.empty() || !running_.name.empty()) running_.name = call.name;
    running_.othersInBatch = 0;
  }
  void label(const Batch& batch) {
    label(batch.front().call);
    running_.othersInBatch = batch.size() - 1;
  }
  void endTurn(const Call& call) {
    counters_.end(call);
    previous_.signature = running_.signature;
    if (!running_.name.empty() || !previous_.name.empty()) previous_.name = running_.name;
    turnOpen_ = false;
  }
  void endTurn(const Batch& batch) {
    counters_.end(batch);
    turnOpen_ = false;
  }
  void checkIn(Waiter& waiter);
  void holdBack(Waiter& waiter);

  void onMessage(Message::Kind kind) override;
  void onDeparture() override;

  Error explain(Error error, Waiter& waiter) override;
  void announce(const Error& error) override;
  void abandonCall() noexcept override { backend_->abandonCall(); }
  bool tearDown() noexcept override;
  void startDiagnosis() override { diagnosis_.queryPeers(); }
  std::optional<Diagnosis> diagnose(bool isFinal) override;

  const std::unique_ptr<Group> group_;
  const std::unique_ptr<Backend> backend_;
  const bool runsOnCaller_;
  SequenceCounters counters_;
  HangDiagnosis diagnosis_;
  std::atomic<bool> stalled_{false};

  // Only for the thread that runs tasks.
  bool turnOpen_ = false;
  CallLabel running_;
  CallLabel previous_;
};

}  // namespace collectives
