// A unit of work in a WorkQueue, and how its completion is reported.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "runtime/waiter.h"
#include "util/clock.h"

namespace collectives {

class WorkQueue;
struct Task;

// Is told when tasks complete. It is called on any thread with the queue's lock held, so it must
// not call back into a queue.
class CompletionHandler {
 public:
  virtual ~CompletionHandler() = default;

  // After an error, a thread that is stuck in a library may still change the task's results.
  virtual void onComplete(const std::shared_ptr<Task>& task, const std::optional<Error>& error) = 0;
  virtual void onWarning(const std::string& message) = 0;
};

// A task of another queue.
struct Dependency {
  std::shared_ptr<WorkQueue> queue;
  uint64_t sequence;  // from WorkQueue::submit
};

struct Task {
  virtual ~Task() = default;

  // Returns false if it must leave the caller's thread. It is then run again in the background.
  virtual bool run(Waiter& waiter) = 0;

  std::shared_ptr<CompletionHandler> handler;
  uint64_t id = 0;  // by which the handler knows it
  Duration timeout = kForever;
  std::vector<std::shared_ptr<void>> keepAlive;  // the memory that it uses
  std::vector<Dependency> dependencies;          // which must complete before it starts
  // What it threw on the caller's thread. Errors are handled only in the background.
  std::exception_ptr thrown;
};

}  // namespace collectives
