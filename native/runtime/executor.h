#pragma once

#include <functional>
#include <memory>

#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

// Runs blocking code in the background: on a thread of its own or, for libraries that allow only
// one thread, on a fiber of the thread that all such strands share.
class Executor {
 public:
  enum class Thread { Own, Shared };

  // What a strand waits for.
  struct Wait {
    FunctionRef<bool()> ready;
    Duration busyFor;  // how long to test it without a rest
    bool polled;       // nothing calls wake() when it comes true
  };

  static std::unique_ptr<Executor> create(Thread thread);
  virtual ~Executor() = default;

  // `body` throws nothing, and keeps the strand alive.
  virtual void start(std::function<void()> body) = 0;

  // From inside the body. Passes on what `ready` throws.
  virtual void block(const Wait& wait) = 0;

  // From any thread, after changing what a Wait tests.
  virtual void wake() = 0;
};

}  // namespace collectives
