#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "runtime/executor.h"
#include "util/clock.h"
#include "util/function_ref.h"
#include "util/futex.h"

namespace collectives {

class CompletionHandler;

// Thrown out of a wait when the queue has failed. The queue knows why.
struct Interrupted {};

// How long a call may keep its caller's thread.
struct Budget {
  Duration total;
  Duration idle;  // waiting for a peer, in one stretch
};

// The only way that a running task waits, so that a failure can always end the wait.
class Waiter {
 public:
  // In the background.
  Waiter(const std::atomic<bool>& failed, Executor& executor, std::mutex& arrays,
         CompletionHandler* handler)
      : failed_(failed), executor_(&executor), arrays_(&arrays), handler_(handler) {}

  // On the caller's thread, where only `waitForMemory` may wait.
  Waiter(const std::atomic<bool>& failed, Budget budget) : failed_(failed), budget_(budget) {}

  bool onCaller() const { return executor_ == nullptr; }

  // Between the pieces of a long job: whether it may go on on this thread.
  bool mayContinue() {
    throwIfFailed();
    return budget_.total == kForever || withinBudget(Clock::now());
  }

  void throwIfFailed() const {
    if (failed()) throw Interrupted{};
  }

  // Waits for shared memory to change. False when the task must move to the background.
  // `oversubscribed` says that ranks outnumber cores, so that spinning would only delay the peer.
  bool waitForMemory(Futex& futex, FunctionRef<bool()> ready, bool oversubscribed);

  // Waits for something whose arrival wakes the queue.
  void await(FunctionRef<bool()> ready) { block({ready, 100us, false}); }

  // Waits for something that must be asked, without a rest for as long as it may well take.
  void poll(FunctionRef<bool()> ready, Duration busyFor) { block({ready, busyFor, true}); }

  // Hold this to write to the caller's arrays from a thread that a library might never give back.
  // The queue settles such a task without its thread, but never in the middle of a write.
  std::unique_lock<std::mutex> lockArrays() {
    std::unique_lock lock(*arrays_);
    throwIfFailed();
    return lock;
  }

  // Tells the program of something that is no error.
  void warn(const std::string& message) const;

 private:
  bool failed() const { return failed_.load(std::memory_order_acquire); }
  bool withinBudget(Instant now);
  void block(const Executor::Wait& wait);

  const std::atomic<bool>& failed_;
  Executor* executor_ = nullptr;
  std::mutex* arrays_ = nullptr;
  CompletionHandler* handler_ = nullptr;
  Budget budget_{kForever, 200us};
  Instant since_{};  // the first look at the clock, which a short call never takes
};

}  // namespace collectives
