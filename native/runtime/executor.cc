#include "runtime/executor.h"

#include <sched.h>

#include <algorithm>
#include <exception>
#include <list>
#include <mutex>
#include <utility>

#include "runtime/fiber.h"
#include "util/futex.h"
#include "util/thread.h"

namespace collectives {
namespace {

// Decides how long to sleep before a Wait is tested again.
class Backoff {
 public:
  explicit Backoff(const Executor::Wait& wait) : wait_(wait), since_(Clock::now()) {}

  Duration sleepTime() const {
    const Duration idle = Clock::now() - since_ - wait_.busyFor;
    if (idle < 0s) return 0s;
    // Sleeps grow with the wait, so they add little to its length and use little CPU when it is
    // long.
    return wait_.polled ? std::clamp<Duration>(idle / 8, 20us, 10ms) : kForever;
  }

 private:
  const Executor::Wait& wait_;
  Instant since_;
};

// A few polls cost less than a yield. Short work is often done after them, and MPI moves its data
// only while it is polled.
bool isReadySoon(const Executor::Wait& wait) {
  for (int tries = wait.polled ? 4 : 1; tries > 0; --tries) {
    if (wait.ready()) return true;
  }
  return false;
}

bool sleepUnless(Futex& futex, FunctionRef<bool()> ready, Duration sleepTime) {
  if (sleepTime > 0s) return futex.waitUnless(ready, sleepTime);
  sched_yield();
  return ready();
}

class ThreadExecutor final : public Executor {
 public:
  explicit ThreadExecutor(const char* name) : name_(name) {}

  void start(std::function<void()> body) override { startThread(name_, std::move(body)).detach(); }

  void block(const Wait& wait) override {
    if (isReadySoon(wait)) return;
    const Backoff backoff(wait);
    while (!sleepUnless(futex_, wait.ready, backoff.sleepTime())) {
    }
  }

  void wake() override { futex_.notify(); }

 private:
  const char* name_;
  Futex futex_;
};

// The shared thread. It tests the fibers' waits itself, and resumes only those that can go on.
class Scheduler {
 public:
  static Scheduler& instance() {
    static auto* scheduler = new Scheduler;
    return *scheduler;
  }

  void add(std::function<void()> body) {
    {
      const std::lock_guard lock(mutex_);
      added_.emplace_back(std::move(body));
    }
    wake();
  }

  void park(const Executor::Wait& wait) {
    const Backoff backoff(wait);
    Entry& self = *running_;
    self.wait = &wait;
    self.backoff = &backoff;
    self.fiber.suspend();
    if (self.thrown) std::rethrow_exception(std::exchange(self.thrown, nullptr));
  }

  void wake() { futex_.notify(); }

 private:
  struct Entry {
    explicit Entry(std::function<void()> body) : fiber(std::move(body)) {}

    bool runnable() {
      try {
        if (wait != nullptr && isReadySoon(*wait)) wait = nullptr;
      } catch (...) {
        thrown = std::current_exception();
        wait = nullptr;
      }
      return wait == nullptr;
    }

    Fiber fiber;
    const Executor::Wait* wait = nullptr;
    const Backoff* backoff = nullptr;
    std::exception_ptr thrown;
  };

  Scheduler() {
    startThread("coll-library", [this] {
      while (true) {
        if (sleepUnless(
                futex_, [this] { return findWork(); }, shortestSleep()))
          runEntries();
      }
    }).detach();
  }

  bool findWork() {
    {
      const std::lock_guard lock(mutex_);
      entries_.splice(entries_.end(), added_);
    }
    bool found = false;
    for (Entry& entry : entries_) found |= entry.runnable();
    return found;
  }

  Duration shortestSleep() const {
    Duration sleepTime = kForever;
    for (const Entry& entry : entries_) sleepTime = std::min(sleepTime, entry.backoff->sleepTime());
    return sleepTime;
  }

  void runEntries() {
    entries_.remove_if([this](Entry& entry) {
      running_ = &entry;
      return entry.wait == nullptr && entry.fiber.resume();
    });
  }

  std::mutex mutex_;
  std::list<Entry> added_;
  std::list<Entry> entries_;
  Entry* running_ = nullptr;
  Futex futex_;
};

class FiberExecutor final : public Executor {
 public:
  void start(std::function<void()> body) override { scheduler_.add(std::move(body)); }

  void block(const Wait& wait) override {
    // A fiber that always has work must still let the others have theirs.
    constexpr unsigned kLongestRun = 64;
    if (++passes_ % kLongestRun == 0 || !isReadySoon(wait)) scheduler_.park(wait);
  }

  void wake() override { scheduler_.wake(); }

 private:
  Scheduler& scheduler_ = Scheduler::instance();
  unsigned passes_ = 0;
};

}  // namespace

std::unique_ptr<Executor> Executor::create(Thread thread) {
  if (thread == Thread::Shared) return std::make_unique<FiberExecutor>();
  return std::make_unique<ThreadExecutor>(thread == Thread::OwnForCalls ? "coll-calls"
                                                                        : "coll-copies");
}

}  // namespace collectives
