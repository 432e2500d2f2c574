#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "runtime/executor.h"
#include "util/clock.h"
#include "util/function_ref.h"
#include "util/futex.h"

namespace collectives {

class Listener;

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
  Waiter(const std::atomic<bool>& failed, Strand& strand, std::mutex& arrays, Listener* listener)
      : failed_(failed), strand_(&strand), arrays_(&arrays), listener_(listener) {}

  // On the caller's thread, where only `watch` may wait.
  Waiter(const std::atomic<bool>& failed, Budget budget) : failed_(failed), budget_(budget) {}

  bool onCaller() const { return strand_ == nullptr; }

  // Between the pieces of a long job: whether it may go on on this thread.
  bool mayGoOn() {
    check();
    return budget_.total == kForever || withinBudget(Clock::now());
  }

  void check() const {
    if (failed()) throw Interrupted{};
  }

  // Waits for shared memory to change. False when the task must move to the background.
  // `crowded` says that ranks outnumber cores, so that spinning would only delay the peer.
  bool watch(Doorbell& bell, Condition ready, bool crowded);

  // Waits for something whose arrival wakes the queue.
  void await(Condition ready) { block({ready, 100us, false}); }

  // Waits for something that must be asked, without a rest for as long as it may well take.
  void poll(Condition ready, Duration busyFor) { block({ready, busyFor, true}); }

  // Hold this to write to the caller's arrays from a thread that a library might never give back.
  // The queue settles such a task without its thread, but never in the middle of a write.
  std::unique_lock<std::mutex> lockArrays() {
    std::unique_lock lock(*arrays_);
    check();
    return lock;
  }

  // Tells the program of something that is no error.
  void warn(const std::string& message) const;

 private:
  bool failed() const { return failed_.load(std::memory_order_acquire); }
  bool withinBudget(Instant now);
  void block(const Strand::Wait& wait);

  const std::atomic<bool>& failed_;
  Strand* strand_ = nullptr;
  std::mutex* arrays_ = nullptr;
  Listener* listener_ = nullptr;
  Budget budget_{kForever, 200us};
  Instant since_{};  // the first look at the clock, which a short call never takes
};

}  // namespace collectives
