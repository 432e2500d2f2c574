#pragma once

#include <atomic>
#include <cstdio>
#include <mutex>
#include <optional>
#include <utility>

#include "core/error.h"

namespace collectives {

// Resources are released in destructors and in the background, where there is no call to fail. The
// first such error waits here for the next call. Any thread may use it.
class DeferredError {
 public:
  DeferredError() = default;
  DeferredError(const DeferredError&) = delete;
  DeferredError& operator=(const DeferredError&) = delete;
  ~DeferredError() { print(); }

  // Returns whether `action` succeeded.
  template <typename Action>
  bool attempt(const Action& action) noexcept {
    try {
      action();
      return true;
    } catch (...) {
      const std::lock_guard lock(mutex_);
      if (!waiting_.exchange(true)) error_ = currentError();
      return false;
    }
  }

  std::optional<Error> take() {
    if (!waiting_.load(std::memory_order_relaxed)) return std::nullopt;
    const std::lock_guard lock(mutex_);
    waiting_ = false;
    std::optional<Error> error = std::exchange(error_, std::nullopt);
    if (error) error->message = "While cleaning up on the card, " + error->message;
    return error;
  }

  void raise() {
    if (std::optional<Error> error = take()) throw std::move(*error);
  }

  // Reports the error on stderr, for when no call should fail because of it.
  void print() {
    if (const std::optional<Error> error = take()) {
      std::fprintf(stderr, "[ERR_BACKEND] CollectiveWarning: %s\n", error->what());
    }
  }

 private:
  std::mutex mutex_;
  std::atomic<bool> waiting_{false};
  std::optional<Error> error_;
};

}  // namespace collectives
