// A unit of work in a WorkQueue, and how its completion is reported.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/call.h"
#include "core/dependencies.h"
#include "core/error.h"
#include "runtime/waiter.h"
#include "util/clock.h"

namespace collectives {

class WorkQueue;
struct Task;

// Is told when tasks complete, on any thread. The `on` methods may be called with the queue's lock
// held, so they must not call back into a queue.
class CompletionHandler {
 public:
  virtual ~CompletionHandler() = default;

  // After an error, a thread that is stuck in a library may still change the task's results.
  virtual void onComplete(const std::shared_ptr<Task>& task, const std::optional<Error>& error) = 0;
  virtual void onWarning(const std::string& message) = 0;

  // Follows the others, with no lock held. A thread that is woken may take over this core at once,
  // and should not then have to wait for a lock of ours.
  virtual void wake() {}

  void complete(const std::shared_ptr<Task>& task, const std::optional<Error>& error) {
    onComplete(task, error);
    wake();
  }
};

struct Task {
  virtual ~Task() = default;

  // Returns false if it must leave the caller's thread. It is then run again in the background.
  virtual bool run(Waiter& waiter) = 0;

  // Puts a task that has not started in words. Any thread may call it, with the queue's lock held.
  virtual std::string describe() const { return ""; }

  // Returns its call, if a backend may start that now, ahead of the task's turn. The queue's lock
  // may be held.
  virtual const Call* callToStartEarly() const { return nullptr; }

  // Called once, just after the handler and with no lock held. `interrupted` says that the whole
  // queue has failed, and not only this task.
  virtual void onEnd(const std::optional<Error>& error, bool interrupted) {
    if (!error) return dependencies.succeed();
    interrupted ? dependencies.fail({*error, false, {}}) : dependencies.skip();
  }

  // Called as the program is given the task's result.
  virtual void onReported() { dependencies.markReported(); }

  std::shared_ptr<CompletionHandler> handler;
  uint64_t id = 0;  // by which the handler knows it
  Duration timeout = kForever;
  Instant queuedAt;
  std::vector<std::shared_ptr<void>> keepAlive;  // the memory that it uses
  Dependencies dependencies;
  // Whether its caller is still adding to it. Such a task has no deadline until WorkQueue::seal.
  bool growing = false;
  // What it threw on the caller's thread. Errors are handled only in the background.
  std::exception_ptr thrown;
};

}  // namespace collectives
