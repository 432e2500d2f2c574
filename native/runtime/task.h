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

// An error that costs one call, and leaves its queue usable.
struct Recoverable : Error {
  explicit Recoverable(Error error) : Error(std::move(error)) {}
};

// Hears what becomes of tasks, on any thread. It must not call back into a queue.
class CompletionHandler {
 public:
  virtual ~CompletionHandler() = default;

  // After an error, a stuck thread may still be changing the task's results.
  virtual void settled(const std::shared_ptr<Task>& task, const std::optional<Error>& error) = 0;
  virtual void warn(const std::string& message) = 0;
};

// A place in a queue.
struct Ticket {
  std::shared_ptr<WorkQueue> queue;
  uint64_t number;
};

// Work that takes one place in a queue's order.
struct Task {
  virtual ~Task() = default;

  // False when the Waiter turns it off the caller's thread; it is then run again.
  virtual bool run(Waiter& waiter) = 0;

  std::shared_ptr<CompletionHandler> handler;
  uint64_t id = 0;  // for the listener
  Duration timeout = kForever;
  std::vector<std::shared_ptr<void>> keepAlive;  // the memory that it uses
  std::vector<Ticket> after;                     // tasks of other queues that must settle first
  std::exception_ptr thrown;                     // on the caller's thread, for the strand to handle
};

}  // namespace collectives
