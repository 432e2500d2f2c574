#include "device/access_order.h"

#include <algorithm>

namespace collectives {
namespace {

constexpr size_t kMinPruned = 64;

bool isPending(const std::shared_ptr<Event>& event) { return event && !event->hasEnded(); }

// Returns whether work that is issued now may find the memory spoilt by `writer`.
bool maySpoil(const std::shared_ptr<Event>& writer, Interval interval) {
  return writer &&
         (!writer->hasEnded() ||
          !Dependencies::Writer{writer, writer->reported, interval}.spoiltParts().empty());
}

}  // namespace

Dependencies AccessOrder::addCall(Sequence sequence, const std::vector<Access>& accesses) {
  Dependencies work{std::make_shared<Event>(), {}, {}, {}};
  const std::lock_guard lock(mutex_);
  prune();
  for (const Access& access : accesses) add(work, access, &sequence);
  return work;
}

Dependencies AccessOrder::addCopy(Buffer to, Buffer from, size_t bytes) {
  Dependencies work{std::make_shared<Event>(), {}, {}, {}};
  if (bytes == 0) return work;
  const std::lock_guard lock(mutex_);
  prune();
  const Sequence alone{nullptr, ++copies_};
  // As two accesses, a copy of an array to itself would wait for its own end.
  const bool isSame = to == from;
  if (!isSame) add(work, {from, bytes, true, false}, from.onDevice ? nullptr : &alone);
  add(work, {to, bytes, isSame, true}, nullptr);
  return work;
}

void AccessOrder::forget(Buffer buffer, size_t bytes) {
  const std::lock_guard lock(mutex_);
  histories_.erase(buffer.interval(bytes));
}

void AccessOrder::add(Dependencies& work, const Access& access, const Sequence* sequence) {
  const auto waitFor = [&](const std::shared_ptr<Event>& event) {
    if (isPending(event)) work.after.push_back(event);
  };
  histories_.update(access.buffer.interval(access.bytes), [&](Interval part, History& history) {
    // Dropping what no longer matters lets neighbouring histories merge.
    if (!maySpoil(history.writer, part)) history.writer.reset();
    if (!isPending(history.exclusive)) history.exclusive.reset();

    if (history.writer && history.writer != work.event) {
      const Dependencies::Writer writer{history.writer, history.writer->reported, part};
      if (access.reads) work.ofInputs.push_back(writer);
      if (access.writes) work.ofOutputs.push_back(writer);
      // The program may get a result a moment before the event ends.
      if (writer.wasReported) waitFor(writer.event);
    }
    if (access.writes) history.writer = work.event;

    waitFor(history.exclusive);
    auto& shared = history.shared;
    if (sequence != nullptr) {
      while (!shared.empty() && !isPending(shared.begin()->second)) shared.erase(shared.begin());
      shared[*sequence] = work.event;
    } else {
      for (const auto& entry : std::exchange(shared, {})) waitFor(entry.second);
      history.exclusive = work.event;
    }
  });
}

// Drops the histories that no longer matter, each time that their number has doubled.
void AccessOrder::prune() {
  if (histories_.size() < pruneAt_) return;
  histories_.eraseIf([](const History& history) {
    return !isPending(history.exclusive) && !maySpoil(history.writer, kAllNumbers) &&
           std::none_of(history.shared.begin(), history.shared.end(),
                        [](const auto& entry) { return isPending(entry.second); });
  });
  pruneAt_ = std::max(kMinPruned, 2 * histories_.size());
}

}  // namespace collectives
