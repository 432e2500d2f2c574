// Timeouts count only the time for which this process could run. Otherwise a job that is suspended,
// by Ctrl-Z or by a scheduler, would fail as soon as it was resumed.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <utility>

#include "runtime/watchdog.h"
#include "util/clock.h"

namespace collectives {

// Linux has no clock that stops with a process. So this one is read at short intervals, and a
// reading that comes far too late is taken to mean that the process was stopped meanwhile.
class Stopwatch {
 public:
  // Returns the time that has been counted so far.
  Duration read() {
    constexpr Duration kTooLate = 100ms;
    const Instant now = Clock::now();
    elapsed_ += (now > due_ + kTooLate ? due_ : now) - lastRead_;
    lastRead_ = due_ = now;
    return elapsed_;
  }

  // These return when it must be read next: after `interval`, or on the way to reading `limit`.
  Instant dueAfter(Duration interval) { return due_ = lastRead_ + interval; }
  Instant dueTowards(Duration limit) {
    // A suspension is counted as one interval, so that is a small part of the limit.
    return dueAfter(std::min(limit - elapsed_, std::clamp<Duration>(limit / 10, 20ms, 1s)));
  }

 private:
  Instant lastRead_ = Clock::now();
  Instant due_ = lastRead_;
  Duration elapsed_ = 0s;
};

// Calls a function on the watchdog's thread once a Stopwatch has counted `delay`, unless the timer
// has been destroyed by then.
class Timer final : public AlarmHandler, public std::enable_shared_from_this<Timer> {
 public:
  Timer(Duration delay, std::function<void()> action) : delay_(delay), action_(std::move(action)) {}
  ~Timer() override { cancelAlarm(*this); }

  void start() { setAlarm(shared_from_this(), stopwatch_.dueTowards(delay_)); }

 private:
  void onAlarm() override { stopwatch_.read() < delay_ ? start() : action_(); }

  const Duration delay_;
  const std::function<void()> action_;
  Stopwatch stopwatch_;
};

}  // namespace collectives
