#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/executor.h"
#include "runtime/task.h"
#include "runtime/watchdog.h"
#include "util/spin.h"

namespace collectives {

// Why a task is taking so long.
struct Diagnosis {
  std::string task;
  std::string reason;
  std::vector<int> ranks;
};

// Runs tasks one after another in the background, each under its deadline. The first error that
// is not Recoverable fails the queue for good; closing it is failing it with ErrorCode::Closed.
class WorkQueue : public AlarmHandler, public std::enable_shared_from_this<WorkQueue> {
 public:
  // `mayHang` says that tasks call a library, which may never give the thread back.
  WorkQueue(Executor::Thread thread, bool mayHang);

  // From here on the queue keeps itself alive, until it has failed and torn down.
  void start();

  // Returns the task's ticket number: 1, 2, 3, ...
  uint64_t submit(std::shared_ptr<Task> task);

  // Rejects pending and later tasks. Returns at once.
  void fail(const Error& error);
  void close() { fail({ErrorCode::Closed, "The communicator is closed"}); }

  // Calls `then`, on any thread, once the queue has torn down or must leave that for later.
  void whenTornDown(std::function<void()> then);

  bool settled(uint64_t ticket) const { return settled_.load(std::memory_order_acquire) >= ticket; }
  bool idle() const { return settled(submitted_.load(std::memory_order_relaxed)); }
  bool failed() const { return failed_.load(std::memory_order_acquire); }

  // Something that the running task may wait for has happened.
  virtual void wake() { executor_->wake(); }

 protected:
  // Runs `task` on this thread if nothing is pending. False if it must still be submitted.
  bool tryOnCaller(Task& task, Budget budget) {
    if (!idle() || failed() || occupied_.exchange(true, std::memory_order_acquire)) return false;
    Waiter waiter(failed_, budget);
    bool finished = false;
    try {
      finished = task.run(waiter);
    } catch (...) {
      task.thrown = std::current_exception();
    }
    occupied_.store(false, std::memory_order_release);
    return finished;
  }

  // Fails the queue once the running task has had a moment to finish.
  void failAfterGrace(const Error& error);

  // On the strand: a task threw `error`. Returns what to fail with.
  virtual Error explain(Error error, Waiter& /*waiter*/) { return error; }

  // On the thread that failed the queue, once.
  virtual void announce(const Error& /*error*/) {}

  // On the strand, before and after pending tasks are rejected. See Backend::abandonCall and close.
  virtual void abandonCall() noexcept {}
  virtual bool tearDown() noexcept { return true; }

  // On the watchdog's thread. An inquiry may take a while, but must answer when it is the last
  // time.
  virtual void startDiagnosis() {}
  virtual std::optional<Diagnosis> diagnose(bool isFinal) = 0;

 private:
  // The running task's clock.
  struct Watch {
    uint64_t ticket;
    Instant since;
    Duration timeout;
    bool warned = false;
    std::optional<Instant> inquiredAt;
  };

  struct Sentence {
    Error error;
    Instant due;
  };

  void drive();
  bool tearDownWithin(Duration limit);
  void announceGone();
  std::shared_ptr<Task> nextTask();
  bool attempt(Task& task, std::optional<Error>& error);
  void startWatch(Duration timeout);
  void settleHead(const std::optional<Error>& error);
  void rejectAll();
  void warn(const std::string& message);
  void onAlarm() override;
  void report(const Watch& watch, const Diagnosis& diagnosis);
  Instant nextAlarm(const Watch& watch) const;
  void setAlarmBy(Instant when);

  const std::unique_ptr<Executor> executor_;
  const bool mayHang_;
  const Duration warnAfter_;

  std::atomic<uint64_t> submitted_{0};
  std::atomic<uint64_t> settled_{0};
  std::atomic<bool> failed_{false};
  std::atomic<bool> occupied_{false};  // by a task on its caller's thread, or by the teardown
  std::mutex arrays_;                  // see Waiter::lockArrays; taken before mutex_

  AdaptiveMutex mutex_;
  std::deque<std::shared_ptr<Task>> pending_;  // the head is running
  std::optional<Error> failure_;
  Instant failedAt_;
  std::optional<Sentence> sentence_;  // see failAfterGrace
  bool rejecting_ = false;            // everything before the failure has settled
  bool gone_ = false;
  std::vector<std::function<void()>> whenTornDown_;
  std::optional<Watch> watch_;
  Instant nextInspection_ = Instant::max();
};

// "250 ms" or "60 s".
std::string describeDuration(Duration duration);

}  // namespace collectives
