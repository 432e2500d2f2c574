// The one thread that keeps every queue's deadlines, since a queue's own may be stuck in a library.
#pragma once

#include <memory>

#include "util/clock.h"

namespace collectives {

class AlarmHandler {
 public:
  virtual ~AlarmHandler() = default;
  virtual void onAlarm() = 0;
};

// Has `handler` inspected at `when`, in place of any earlier request.
void setAlarm(const std::shared_ptr<AlarmHandler>& handler, Instant when);

void cancelAlarm(const AlarmHandler& handler);

}  // namespace collectives
