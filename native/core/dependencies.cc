#include "core/dependencies.h"

#include <algorithm>
#include <utility>

namespace collectives {
namespace {

using SharedSpoilage = std::shared_ptr<const Spoilage>;

// Of two spoilages of one piece of memory, returns the one that holds longer.
SharedSpoilage longerOf(SharedSpoilage first, SharedSpoilage second) {
  const auto weightOf = [](const SharedSpoilage& spoilage) {
    return !spoilage ? 0 : !spoilage->lasting ? 1 : spoilage->writer.expired() ? 2 : 3;
  };
  return weightOf(second) > weightOf(first) ? std::move(second) : std::move(first);
}

// Work that fails leaves its output at least as spoilt as it was.
void endUnwritten(const Dependencies& dependencies, SharedSpoilage spoilage) {
  for (const Dependencies::Writer& writer : dependencies.ofOutputs) {
    spoilage = longerOf(std::move(spoilage), writer.spoilage());
  }
  dependencies.event->end(std::move(spoilage));
}

}  // namespace

void Event::end(SharedSpoilage spoilage) {
  std::unique_lock lock(mutex_);
  if (hasEnded()) return;
  spoilage_ = std::move(spoilage);
  ended_.store(true, std::memory_order_release);
  const auto continuations = std::exchange(continuations_, {});
  lock.unlock();
  for (const auto& continuation : continuations) continuation();
}

void Event::then(std::function<void()> continuation) {
  std::unique_lock lock(mutex_);
  if (!hasEnded()) return continuations_.push_back(std::move(continuation));
  lock.unlock();
  continuation();
}

SharedSpoilage Dependencies::Writer::spoilage() const {
  SharedSpoilage spoilage = event->spoilage();
  return spoilage && (spoilage->lasting || !wasReported) ? spoilage : nullptr;
}

bool Dependencies::areMet() const {
  // The latest is the likeliest to be still running.
  return std::all_of(after.rbegin(), after.rend(), [](auto& each) { return each->hasEnded(); });
}

SharedSpoilage Dependencies::obstacle() const {
  for (const Writer& writer : ofInputs) {
    if (SharedSpoilage spoilage = writer.spoilage()) return spoilage;
  }
  for (const Writer& writer : ofOutputs) {
    SharedSpoilage spoilage = writer.spoilage();
    if (spoilage && !spoilage->writer.expired()) return spoilage;
  }
  return nullptr;
}

void Dependencies::succeed() const {
  if (event) event->end(nullptr);
}

void Dependencies::skip() const {
  if (!event) return;
  const SharedSpoilage cause = obstacle();
  endUnwritten(*this,
               cause ? std::make_shared<Spoilage>(Spoilage{cause->cause, false, {}}) : nullptr);
}

void Dependencies::fail(Spoilage spoilage) const {
  if (event) endUnwritten(*this, std::make_shared<Spoilage>(std::move(spoilage)));
}

void Dependencies::markReported() const {
  if (event) event->reported = true;
}

Error refusalFor(const Spoilage& obstacle) {
  const char* problem =
      obstacle.writer.expired()
          ? "An earlier write to this array failed, so it holds unspecified values. Write it again"
          : "The library is still working on an earlier write to this array. Use another array";
  return {ErrorCode::InvalidArgument, problem + (". The cause: " + obstacle.cause.message)};
}

}  // namespace collectives
