// What happens when the process exits, by process.exit() or by running out of work.
#pragma once

#include <functional>
#include <memory>

#include "util/clock.h"

namespace collectives {

class WorkQueue;

// Has `queue` closed at exit, so that its peers learn that this rank left rather than died. The
// exit then waits a while for `forgetAtExit`, so that our threads have returned from the library
// before that is unloaded.
void closeAtExit(const std::shared_ptr<WorkQueue>& queue);
void forgetAtExit(WorkQueue& queue);

class ExitHandler {
 public:
  virtual ~ExitHandler() = default;
  virtual void onExit() = 0;
};

// Has `handler` called before the queues are closed, if it still exists then.
void callAtExit(const std::shared_ptr<ExitHandler>& handler);

bool isExiting();

// Has `finish` run on the shared thread at a clean exit, which waits for it up to `limit`. An exit
// is clean if its status is 0, every queue has torn down, and none has failed or had work pending.
// Call this after the library has started, since exit handlers run in reverse and ours must come
// before the library's own.
void finishAtCleanExit(std::function<void()> finish, Duration limit);

void markExitUnclean();
bool isExitUnclean();

// Keeps memory that a library is still using at exit, where a leak checker can find it.
void keepUntilExit(std::shared_ptr<void> thing);

}  // namespace collectives
