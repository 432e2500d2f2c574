#include "runtime/watchdog.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <thread>

#include "util/futex.h"

namespace collectives {
namespace {

class Watchdog {
 public:
  static Watchdog& instance() {
    static auto* watchdog = new Watchdog;
    return *watchdog;
  }

  void schedule(const std::shared_ptr<Watched>& watched, Instant when) {
    {
      const std::lock_guard lock(mutex_);
      visits_[watched.get()] = {watched, when};
      changed_ = true;
    }
    bell_.ring();
  }

  void cancel(const Watched& watched) {
    const std::lock_guard lock(mutex_);
    visits_.erase(&watched);
  }

 private:
  struct Visit {
    std::weak_ptr<Watched> watched;
    Instant when;
  };

  Watchdog() {
    std::thread([this] {
      const auto changed = [this] {
        const std::lock_guard lock(mutex_);
        return changed_;
      };
      while (true) {
        if (const Duration rest = visitNext(); rest > 0s) bell_.sleepUnless(changed, rest);
      }
    }).detach();
  }

  // Makes the earliest visit, or returns how long it is until that is due.
  Duration visitNext() {
    std::unique_lock lock(mutex_);
    changed_ = false;
    const auto next = std::min_element(visits_.begin(), visits_.end(), [](auto& a, auto& b) {
      return a.second.when < b.second.when;
    });
    if (next == visits_.end()) return kForever;
    if (const Duration rest = next->second.when - Clock::now(); rest > 0s) return rest;
    const std::shared_ptr<Watched> watched = next->second.watched.lock();
    visits_.erase(next);
    lock.unlock();
    if (watched) watched->inspect();
    return 0s;
  }

  std::mutex mutex_;
  std::map<const Watched*, Visit> visits_;
  bool changed_ = false;
  Doorbell bell_;
};

}  // namespace

void inspectAt(const std::shared_ptr<Watched>& watched, Instant when) {
  Watchdog::instance().schedule(watched, when);
}

void stopInspecting(const Watched& watched) { Watchdog::instance().cancel(watched); }

}  // namespace collectives
