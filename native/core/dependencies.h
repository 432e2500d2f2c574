// How work on one piece of memory is ordered across queues, and how a failure reaches the work that
// would use its result. device/access_order.h works out the dependencies of each call and copy.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "core/error.h"
#include "util/interval_map.h"

namespace collectives {

// Says why memory does not hold what was to be written to it.
struct Spoilage {
  Error cause;
  // If so, it holds until the memory is overwritten. Otherwise it holds only for the work that was
  // issued before the program was told of the failure.
  bool lasting = false;
  // The library may still write to the memory for as long as this lives.
  std::weak_ptr<const void> writer;
};

// A piece of some work's output, numbered as by Buffer::interval.
struct SpoiltPart {
  Interval interval;
  std::shared_ptr<const Spoilage> spoilage;
};

// The end of one call, copy, send or receive, like an event on a stream. Any thread may use it.
class Event {
 public:
  bool hasEnded() const { return ended_.load(std::memory_order_acquire); }
  // Call it only once the work has ended.
  const std::vector<SpoiltPart>& spoiltParts() const { return spoiltParts_; }

  // Only the first call counts. It runs the continuations, so hold no lock.
  void end(std::vector<SpoiltPart> spoiltParts);
  // Calls `continuation` once the work has ended, which may be at once.
  void then(std::function<void()> continuation);

  // Whether the program has been given the work's result.
  std::atomic<bool> reported{false};

 private:
  std::mutex mutex_;
  std::atomic<bool> ended_{false};
  std::vector<SpoiltPart> spoiltParts_;
  std::vector<std::function<void()>> continuations_;
};

// What one piece of work depends on. It is empty on a backend that has no card.
struct Dependencies {
  // The work that last wrote some of this work's memory.
  struct Writer {
    std::shared_ptr<Event> event;
    bool wasReported;  // when this work was issued
    Interval interval;

    // Returns the parts of `interval` that this work finds spoilt, as far as is known yet.
    std::vector<SpoiltPart> spoiltParts() const;
  };

  bool areMet() const;
  // Returns why the work must be refused, or null. Call it once they are met.
  std::shared_ptr<const Spoilage> obstacle() const;

  // One of these ends `event`. `skip` is for work that wrote nothing.
  void succeed() const;
  void skip() const;
  void fail(Spoilage spoilage) const;

  void markReported() const;

  std::shared_ptr<Event> event;
  std::vector<std::shared_ptr<Event>> after;  // which must end before the work starts
  std::vector<Writer> ofInputs;
  std::vector<Writer> ofOutputs;
};

// The error with which a call is refused for an obstacle.
Error refusalFor(const Spoilage& obstacle);

}  // namespace collectives
