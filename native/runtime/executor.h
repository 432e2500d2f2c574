#pragma once

#include <functional>
#include <memory>

#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

// Runs one blocking function in the background. It gets either a thread of its own or, for
// libraries that allow only one thread, a fiber on the one thread that all such executors share.
class Executor {
 public:
  enum class Thread { OwnForCalls, OwnForCopies, Shared };

  // What the function waits for.
  struct Wait {
    FunctionRef<bool()> ready;
    Duration busyFor;  // how long to test it before sleeping
    bool polled;       // true if nothing calls wake(), so that sleeps must be short
  };

  static std::unique_ptr<Executor> create(Thread thread);
  virtual ~Executor() = default;

  // `body` must throw nothing, and must keep this executor alive.
  virtual void start(std::function<void()> body) = 0;

  // Called by the body. It returns once the wait is over, and passes on what `ready` throws.
  virtual void block(const Wait& wait) = 0;

  // Called from any thread, after changing what a Wait tests.
  virtual void wake() = 0;
};

}  // namespace collectives
