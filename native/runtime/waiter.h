#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <utility>

#include "runtime/executor.h"
#include "util/clock.h"
#include "util/function_ref.h"
#include "util/futex.h"

namespace collectives {

class CompletionHandler;

// A wait throws this when its queue has failed. The queue has the error.
struct Interrupted {};

// How long a call may keep its caller's thread before it moves to the background.
struct Budget {
  Duration total;
  Duration idle;  // waiting for a peer, in one stretch
};

// A running task waits only through this, so that a failure of its queue can end any wait.
class Waiter {
 public:
  // For a task in the background.
  Waiter(const std::atomic<bool>& failed, Executor& executor, std::mutex& arrays,
         CompletionHandler* handler, Instant queuedAt = {})
      : failed_(failed),
        executor_(&executor),
        arrays_(&arrays),
        handler_(handler),
        queuedAt_(queuedAt) {}

  // For a task on its caller's thread, where only `waitForMemory` may be used to wait.
  Waiter(const std::atomic<bool>& failed, Budget budget) : failed_(failed), budget_(budget) {}

  bool onCaller() const { return executor_ == nullptr; }
  Instant queuedAt() const { return queuedAt_; }
  bool failed() const { return failed_.load(std::memory_order_acquire); }

  // Call this between the steps of long work. It returns false when the task must move to the
  // background.
  bool mayContinue() {
    throwIfFailed();
    return budget_.total == kForever || withinBudget(Clock::now());
  }

  void throwIfFailed() const {
    if (failed()) throw Interrupted{};
  }

  // Waits for a peer to change shared memory, and returns false when the task must move to the
  // background. It spins at first, unless the ranks outnumber their cores (`oversubscribed`), in
  // which case spinning would only delay the peer.
  bool waitForMemory(Futex& futex, FunctionRef<bool()> ready, bool oversubscribed);

  // Waits for something that wakes the queue when it happens, such as a message.
  void await(FunctionRef<bool()> ready) { block({ready, 100us, false}); }

  // Waits for something that has to be polled, such as a stream. It does not sleep for the first
  // `busyFor`, which should be about as long as the wait is expected to take.
  void poll(FunctionRef<bool()> ready, Duration busyFor) { block({ready, busyFor, true}); }

  // Does `wait`, and counts its time as spent waiting for peers to arrive at the call.
  template <typename Wait>
  auto forPeers(Wait wait) {
    struct Count {
      ~Count() { total += Clock::now() - start; }
      Duration& total;
      Instant start;
    } const count{waitedForPeers_, Clock::now()};
    return wait();
  }
  Duration takeWaitForPeers() { return std::exchange(waitedForPeers_, {}); }

  void sleep(Duration duration) {
    const Instant until = Clock::now() + duration;
    poll([&] { return Clock::now() >= until; }, 0s);
  }

  // Hold this while writing to the program's arrays, on a backend that calls a library. The
  // watchdog may reject such a task while its thread is still running. This lock keeps that from
  // happening in the middle of a write, and keeps any write from starting afterwards.
  std::unique_lock<std::mutex> lockArrays() {
    auto lock = onCaller() ? std::unique_lock<std::mutex>() : std::unique_lock(*arrays_);
    throwIfFailed();
    return lock;
  }

  // Returns a waiter that stays valid for as long as the queue does, and cannot warn.
  Waiter forQueue() const { return {failed_, *executor_, *arrays_, nullptr}; }

  // Has an `await` test its condition again. Any thread may call it.
  void wake() const { executor_->wake(); }

  // Has the program emit a CollectiveWarning.
  void warn(const std::string& message) const;

 private:
  bool withinBudget(Instant now);
  void block(const Executor::Wait& wait);

  const std::atomic<bool>& failed_;
  Executor* executor_ = nullptr;
  std::mutex* arrays_ = nullptr;
  CompletionHandler* handler_ = nullptr;
  Instant queuedAt_{};
  Duration waitedForPeers_{};
  Budget budget_{kForever, 200us};
  Instant since_{};  // when the clock was first read, which a short call never needs
};

}  // namespace collectives
