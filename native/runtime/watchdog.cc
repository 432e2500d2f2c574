#include "runtime/watchdog.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "util/futex.h"
#include "util/thread.h"

namespace collectives {
namespace {

class Watchdog {
 public:
  static Watchdog& instance() {
    static auto* watchdog = new Watchdog;
    return *watchdog;
  }

  void schedule(const std::shared_ptr<AlarmHandler>& handler, Instant when) {
    {
      const std::lock_guard lock(mutex_);
      eraseLocked(*handler);
      alarms_[handler.get()] = {handler, when};
      byTime_.insert({when, handler.get()});
      changed_ = true;
    }
    futex_.notify();
  }

  void cancel(const AlarmHandler& handler) {
    const std::lock_guard lock(mutex_);
    eraseLocked(handler);
  }

 private:
  struct Alarm {
    std::weak_ptr<AlarmHandler> handler;
    Instant when;
  };

  Watchdog() {
    startThread("coll-watchdog", [this] {
      const auto changed = [this] {
        const std::lock_guard lock(mutex_);
        return changed_;
      };
      while (true) {
        if (const Duration remaining = fireNext(); remaining > 0s)
          futex_.waitUnless(changed, remaining);
      }
    }).detach();
  }

  void eraseLocked(const AlarmHandler& handler) {
    const auto found = alarms_.find(&handler);
    if (found == alarms_.end()) return;
    byTime_.erase({found->second.when, &handler});
    alarms_.erase(found);
  }

  // Fires the earliest alarm if it is due. Otherwise returns how long it is until then.
  Duration fireNext() {
    std::unique_lock lock(mutex_);
    changed_ = false;
    if (byTime_.empty()) return kForever;
    const auto [when, key] = *byTime_.begin();
    if (const Duration remaining = when - Clock::now(); remaining > 0s) return remaining;
    byTime_.erase(byTime_.begin());
    const std::shared_ptr<AlarmHandler> handler = alarms_.extract(key).mapped().handler.lock();
    lock.unlock();
    if (handler) handler->onAlarm();
    return 0s;
  }

  std::mutex mutex_;
  std::map<const AlarmHandler*, Alarm> alarms_;
  std::set<std::pair<Instant, const AlarmHandler*>> byTime_;
  bool changed_ = false;
  Futex futex_;
};

}  // namespace

void setAlarm(const std::shared_ptr<AlarmHandler>& handler, Instant when) {
  Watchdog::instance().schedule(handler, when);
}

void cancelAlarm(const AlarmHandler& handler) { Watchdog::instance().cancel(handler); }

}  // namespace collectives
