#include "runtime/executor.h"

#include <sched.h>

#include <algorithm>
#include <exception>
#include <list>
#include <mutex>
#include <thread>
#include <utility>

#include "runtime/fiber.h"
#include "util/futex.h"

namespace collectives {
namespace {

// When a Wait should next be tested.
class Pacing {
 public:
  explicit Pacing(const Strand::Wait& wait) : wait_(wait), since_(Clock::now()) {}

  Duration rest() const {
    const Duration idle = Clock::now() - since_ - wait_.busyFor;
    if (idle < 0s) return 0s;
    // Naps grow with the wait, so they add little to its length and cost little when it is long.
    return wait_.polled ? std::clamp<Duration>(idle / 8, 20us, 10ms) : kForever;
  }

 private:
  const Strand::Wait& wait_;
  Instant since_;
};

// Short work is often done by the time it has been asked for twice, and a yield costs more.
bool isReadySoon(const Strand::Wait& wait) {
  for (int tries = wait.polled ? 4 : 1; tries > 0; --tries) {
    if (wait.ready()) return true;
  }
  return false;
}

bool restUnless(Doorbell& bell, Condition ready, Duration rest) {
  if (rest > 0s) return bell.sleepUnless(ready, rest);
  sched_yield();
  return ready();
}

class OwnThread final : public Strand {
 public:
  void start(std::function<void()> body) override { std::thread(std::move(body)).detach(); }

  void block(const Wait& wait) override {
    if (isReadySoon(wait)) return;
    const Pacing pacing(wait);
    while (!restUnless(bell_, wait.ready, pacing.rest())) {
    }
  }

  void wake() override { bell_.ring(); }

 private:
  Doorbell bell_;
};

// The shared thread. It tests the waits itself, so a fiber is resumed only to do work.
class Scheduler {
 public:
  static Scheduler& instance() {
    static auto* scheduler = new Scheduler;
    return *scheduler;
  }

  void add(std::function<void()> body) {
    {
      const std::lock_guard lock(mutex_);
      newcomers_.emplace_back(std::move(body));
    }
    wake();
  }

  void park(const Strand::Wait& wait) {
    const Pacing pacing(wait);
    Member& self = *running_;
    self.wait = &wait;
    self.pacing = &pacing;
    self.fiber.suspend();
    if (self.thrown) std::rethrow_exception(std::exchange(self.thrown, nullptr));
  }

  void wake() { bell_.ring(); }

 private:
  struct Member {
    explicit Member(std::function<void()> body) : fiber(std::move(body)) {}

    bool runnable() {
      try {
        if (wait != nullptr && wait->ready()) wait = nullptr;
      } catch (...) {
        thrown = std::current_exception();
        wait = nullptr;
      }
      return wait == nullptr;
    }

    Fiber fiber;
    const Strand::Wait* wait = nullptr;
    const Pacing* pacing = nullptr;
    std::exception_ptr thrown;
  };

  Scheduler() {
    std::thread([this] {
      while (true) {
        if (restUnless(
                bell_, [this] { return findWork(); }, shortestRest()))
          runMembers();
      }
    }).detach();
  }

  bool findWork() {
    {
      const std::lock_guard lock(mutex_);
      members_.splice(members_.end(), newcomers_);
    }
    bool found = false;
    for (Member& member : members_) found |= member.runnable();
    return found;
  }

  Duration shortestRest() const {
    Duration rest = kForever;
    for (const Member& member : members_) rest = std::min(rest, member.pacing->rest());
    return rest;
  }

  void runMembers() {
    members_.remove_if([this](Member& member) {
      running_ = &member;
      return member.wait == nullptr && member.fiber.resume();
    });
  }

  std::mutex mutex_;
  std::list<Member> newcomers_;
  std::list<Member> members_;
  Member* running_ = nullptr;
  Doorbell bell_;
};

class SharedThread final : public Strand {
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

std::unique_ptr<Strand> Strand::create(Thread thread) {
  if (thread == Thread::Own) return std::make_unique<OwnThread>();
  return std::make_unique<SharedThread>();
}

}  // namespace collectives
