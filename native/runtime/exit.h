// What happens when the process exits, by process.exit() or by running out of work.
#pragma once

#include <functional>
#include <memory>

#include "util/clock.h"

namespace collectives {

class WorkQueue;

// Closes `queue`, so that its peers learn that this rank left rather than died.
// The exit then waits a while for `forgetAtExit`, so that the queue is out of its library by then.
void closeAtExit(const std::shared_ptr<WorkQueue>& queue);
void forgetAtExit(WorkQueue& queue);

bool isExiting();

// Runs `finish` on the shared thread if the status is 0, every queue has torn down, and none has
// failed or had work pending; and waits for it up to `limit`. Call this once the library has
// started, so that all of our work at exit comes before the library's own.
void finishAtCleanExit(std::function<void()> finish, Duration limit);

void markExitUnclean();

// For what a library is still using at exit. It stays where a leak checker can find it.
void keepUntilExit(std::shared_ptr<void> thing);

}  // namespace collectives
