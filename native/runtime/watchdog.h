// The one thread that keeps every queue's deadlines, since a queue's executor may be stuck in a
// library.
#pragma once

#include <memory>

#include "util/clock.h"

namespace collectives {

class AlarmHandler {
 public:
  virtual ~AlarmHandler() = default;
  virtual void onAlarm() = 0;
};

// Has the watchdog's thread call `handler` at `when`, in place of any alarm that it already has.
void setAlarm(const std::shared_ptr<AlarmHandler>& handler, Instant when);

void cancelAlarm(const AlarmHandler& handler);

}  // namespace collectives
