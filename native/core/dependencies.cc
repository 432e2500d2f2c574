#include "core/dependencies.h"

#include <algorithm>
#include <utility>

namespace collectives {
namespace {

using SharedSpoilage = std::shared_ptr<const Spoilage>;

// Of two spoilages of one piece of memory, the heavier holds longer.
int weightOf(const SharedSpoilage& spoilage) {
  return !spoilage ? 0 : !spoilage->lasting ? 1 : spoilage->writer.expired() ? 2 : 3;
}

// Work that fails leaves each part of its output at least as spoilt as it was.
void endUnwritten(const Dependencies& dependencies, const SharedSpoilage& own) {
  std::vector<SpoiltPart> parts;
  if (own) parts.push_back({kAllNumbers, own});
  for (const Dependencies::Writer& writer : dependencies.ofOutputs) {
    for (SpoiltPart& part : writer.spoiltParts()) {
      if (weightOf(part.spoilage) > weightOf(own)) parts.push_back(std::move(part));
    }
  }
  dependencies.event->end(std::move(parts));
}

}  // namespace

void Event::end(std::vector<SpoiltPart> spoiltParts) {
  std::unique_lock lock(mutex_);
  if (hasEnded()) return;
  spoiltParts_ = std::move(spoiltParts);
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

std::vector<SpoiltPart> Dependencies::Writer::spoiltParts() const {
  std::vector<SpoiltPart> parts;
  if (!event->hasEnded()) return parts;
  for (const auto& [spoilt, spoilage] : event->spoiltParts()) {
    if (spoilt.overlaps(interval) && (spoilage->lasting || !wasReported))
      parts.push_back({spoilt.within(interval), spoilage});
  }
  return parts;
}

bool Dependencies::areMet() const {
  // The latest is the likeliest to be still running.
  return std::all_of(after.rbegin(), after.rend(), [](auto& each) { return each->hasEnded(); });
}

SharedSpoilage Dependencies::obstacle() const {
  for (const Writer& writer : ofInputs) {
    if (const auto parts = writer.spoiltParts(); !parts.empty()) return parts.back().spoilage;
  }
  for (const Writer& writer : ofOutputs) {
    for (const SpoiltPart& part : writer.spoiltParts()) {
      if (!part.spoilage->writer.expired()) return part.spoilage;
    }
  }
  return nullptr;
}

void Dependencies::succeed() const {
  if (event) event->end({});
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
