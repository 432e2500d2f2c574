// runtime/ runs work in the background, in order and under deadlines. It knows nothing of ranks or
// backends. Each communicator has a WorkQueue for its calls, and each card has one for its copies.
//
// Three kinds of thread meet in a queue:
//   - Callers, usually the JavaScript thread, submit tasks, and may run a short one themselves.
//   - The queue's executor (executor.h) runs all other tasks, one at a time.
//   - The watchdog (watchdog.h) keeps the deadlines, since the executor may be stuck in a library.
//
// The running task's deadline has these states. The watchdog's alarms move it on, in onAlarm, and
// the task's completion ends it in any state.
//
//   State       Left when                         Next state  What happens
//   ----------  --------------------------------  ----------  ---------------------------------
//   Running     60 s or the timeout has passed    Diagnosing  The owner starts its diagnosis.
//   Diagnosing  it has a result, before the       Warned      The program gets a warning.
//               timeout
//   Diagnosing  it has a result, past the timeout Failed      The error is ERR_TIMEOUT.
//   Warned      the timeout has passed            Diagnosing  The owner starts a new diagnosis.
//   any         failAfterGrace is called          Grace       No more warnings or timeouts come.
//   Grace       500 ms have passed                Failed      The error is the one deferred.
//   any         fail is called, or a task throws  Failed      Waits throw Interrupted.
//   Failed      the executor leaves the task, or  Rejecting   All tasks, also later ones,
//               is still in a library at 200 ms               complete with the error.
//
// Time in which the process was stopped does not count (stopwatch.h).
//
// A diagnosis has a result within 400 ms. Grace, Failed and Rejecting belong to the queue, and so
// outlast the task. After Rejecting, the executor tears the owner down and ends.
//
// Locks are taken in this order, here and in the layers above:
//   1. Mesh::readMutex_ and then Mesh::mutex_, which deliver a message, or Batcher::mutex_
//   2. HangDiagnosis::mutex_, ObjectChannel::mutex_, or WorkQueue::arrays_
//   3. WorkQueue::mutex_
//   4. any one of the rest, such as those of Group, Link, CompletionQueue and the watchdog
// A queue holds none of its locks while it calls its owner.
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

#include "core/backend.h"
#include "runtime/executor.h"
#include "runtime/stopwatch.h"
#include "runtime/task.h"
#include "runtime/watchdog.h"
#include "util/spin.h"

namespace collectives {

// Why a task is taking so long.
struct Diagnosis {
  std::string task;
  std::string reason;
  std::vector<int> ranks;  // those at fault
};

// Runs tasks one after another, each under its deadline. The first error that is not Recoverable
// fails the queue for good. Closing a queue is failing it with ErrorCode::Closed.
class WorkQueue final : public CallQueue, private AlarmHandler {
 public:
  // The object that has the queue as a member, and knows what its tasks do.
  class Owner {
   public:
    virtual ~Owner() = default;

    // Called on the executor when a task has thrown `error`. Returns the error to fail with.
    virtual Error explain(Error error, Waiter& /*waiter*/) { return error; }

    // Called once, on the thread that fails the queue, before any task is rejected.
    virtual void onFailure(const Error& /*error*/) {}

    // Ends any sleep of the running task that is not on the queue's executor.
    virtual void wakeTask() {}

    // Called on the executor, before and after the pending tasks are rejected. They mean the same
    // as Backend::abandonCalls and Backend::close, and must not wait.
    virtual bool abandonTasks() noexcept { return true; }
    virtual bool tearDown() noexcept { return true; }

    // Called on the watchdog's thread when a task is late. `diagnose` is then called every few
    // milliseconds until it has a result, which it must have if `isFinal`.
    virtual void startDiagnosis() {}
    virtual std::optional<Diagnosis> diagnose(bool isFinal) = 0;
  };

  // `mayHang` says that the tasks call a library, which may never give the thread back.
  WorkQueue(Owner& owner, Executor::Thread thread, bool mayHang);

  // From here on the queue keeps its owner alive, until it has failed and torn down.
  void start(const std::shared_ptr<Owner>& owner);

  // Returns a pointer to this queue that keeps its owner alive.
  std::shared_ptr<WorkQueue> share() const { return std::shared_ptr<WorkQueue>(self_); }

  void submit(std::shared_ptr<Task> task);

  // Says that a task which was submitted as `growing` is now complete.
  void seal(Task& task);

  // Changes a task's timeout. If the task is running, the time that it has taken still counts.
  void setTimeout(Task& task, Duration timeout);

  // The running task calls this to wait for work of other queues, which has deadlines of its own.
  // Its own deadline starts afresh afterwards.
  void awaitDependencies(FunctionRef<bool()> ready, Waiter& waiter);

  // Runs `task` on this thread, if nothing is pending. Returns false if it has not finished, and so
  // must still be submitted.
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

  // Has the pending tasks and all later ones rejected. It returns at once.
  void fail(const Error& error);
  void close() { fail({ErrorCode::Closed, "The communicator is closed"}); }

  // Fails the queue once the running task has had a moment to finish.
  void failAfterGrace(const Error& error);

  // Calls `then`, on any thread, once the owner has torn down or has had to put that off.
  void whenTornDown(std::function<void()> then);

  // Tells the running task that something which it may be waiting for has happened.
  void wake();

  bool idle() const {
    return completed_.load(std::memory_order_acquire) >= submitted_.load(std::memory_order_relaxed);
  }
  bool failed() const { return failed_.load(std::memory_order_acquire); }

  // CallQueue
  bool hasBegunToFail() override;
  uint64_t submitted() const override { return submitted_.load(std::memory_order_relaxed); }
  std::vector<std::shared_ptr<const Call>> peek(size_t position, size_t most) override;

  // Returns the task that waits behind the running one, or null.
  std::shared_ptr<Task> peekNext();

  struct Backlog {
    bool headIsGrowing = false;
    size_t waiting = 0;  // behind the running task
    std::string next;    // the first of those, in words
  };
  Backlog backlog();

 private:
  // Of the running task. See the table above.
  struct Deadline {
    uint64_t sequence;
    Duration timeout;
    Stopwatch stopwatch;
    bool warned = false;
    std::optional<Duration> diagnosingSince;  // by the stopwatch
  };

  struct DeferredFailure {
    Error error;
    Instant due;
  };

  void runLoop();
  std::shared_ptr<Task> awaitTask();
  bool runTask(Task& task, std::optional<Error>& error);
  void completeHead(const std::optional<Error>& error);
  void rejectAll();
  bool retryFor(Duration limit, FunctionRef<bool()> attempt);
  void notifyTornDown();

  void startRunning(const Task& task);
  void startDeadline(Duration timeout);
  void onAlarm() override;
  void warnOrTimeOut(const Deadline& deadline, const Diagnosis& diagnosis);
  void warn(const std::string& message);
  Duration nextLimit(const Deadline& deadline) const;
  void setAlarmBy(Instant when);

  Owner& owner_;
  std::weak_ptr<WorkQueue> self_;  // shares the ownership of owner_
  const std::unique_ptr<Executor> executor_;
  const bool mayHang_;
  const Duration warnAfter_;

  std::atomic<uint64_t> submitted_{0};
  std::atomic<uint64_t> completed_{0};
  std::atomic<bool> failed_{false};
  std::atomic<bool> occupied_{false};  // by a task on its caller's thread, or by the teardown
  std::mutex arrays_;                  // see Waiter::lockArrays

  AdaptiveMutex mutex_;                        // guards all that follows
  std::deque<std::shared_ptr<Task>> pending_;  // the first is running
  const Task* running_ = nullptr;              // the same task, once its dependencies are met
  std::optional<Deadline> deadline_;
  std::optional<DeferredFailure> deferredFailure_;
  std::optional<Error> failure_;
  Instant failedAt_;
  bool rejecting_ = false;
  bool tornDown_ = false;
  std::vector<std::function<void()>> whenTornDown_;
  Instant alarmAt_ = Instant::max();
};

}  // namespace collectives
