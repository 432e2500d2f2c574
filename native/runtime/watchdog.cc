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

  void schedule(const std::shared_ptr<AlarmHandler>& handler, Instant when) {
    {
      const std::lock_guard lock(mutex_);
      alarms_[handler.get()] = {handler, when};
      changed_ = true;
    }
    futex_.notify();
  }

  void cancel(const AlarmHandler& handler) {
    const std::lock_guard lock(mutex_);
    alarms_.erase(&handler);
  }

 private:
  struct Alarm {
    std::weak_ptr<AlarmHandler> handler;
    Instant when;
  };

  Watchdog() {
    std::thread([this] {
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

  // Fires the earliest alarm if it is due. Otherwise returns how long it is until then.
  Duration fireNext() {
    std::unique_lock lock(mutex_);
    changed_ = false;
    const auto next = std::min_element(alarms_.begin(), alarms_.end(), [](auto& a, auto& b) {
      return a.second.when < b.second.when;
    });
    if (next == alarms_.end()) return kForever;
    if (const Duration remaining = next->second.when - Clock::now(); remaining > 0s)
      return remaining;
    const std::shared_ptr<AlarmHandler> handler = next->second.handler.lock();
    alarms_.erase(next);
    lock.unlock();
    if (handler) handler->onAlarm();
    return 0s;
  }

  std::mutex mutex_;
  std::map<const AlarmHandler*, Alarm> alarms_;
  bool changed_ = false;
  Futex futex_;
};

}  // namespace

void setAlarm(const std::shared_ptr<AlarmHandler>& handler, Instant when) {
  Watchdog::instance().schedule(handler, when);
}

void cancelAlarm(const AlarmHandler& handler) { Watchdog::instance().cancel(handler); }

}  // namespace collectives
