#include "comm/call_log.h"

#include <algorithm>
#include <utility>

namespace collectives {

void CallLog::storeName(Slot& slot, const std::string& name) {
  constexpr std::string_view kEllipsis = "...";
  std::array<char, sizeof slot.name> bytes{};
  size_t length = name.size();
  if (length >= bytes.size()) {
    length = bytes.size() - kEllipsis.size() - 1;
    const auto continuesCharacter = [&] { return (static_cast<uint8_t>(name[length]) >> 6U) == 2; };
    while (continuesCharacter()) --length;
    kEllipsis.copy(&bytes[length], kEllipsis.size());
  }
  name.copy(bytes.data(), length);
  store(slot.name, bytes.data());
}

void CallLog::startTracing(const Waiter& waiter) {
  times_.start = Clock::now();
  times_.queued = waiter.onCaller() ? 0s : times_.start - waiter.queuedAt();
  turnIsTraced_ = false;
}

void CallLog::traceCall(const TraceLabel& label, const Slot& slot, bool failed) {
  const bool sharesTimes = std::exchange(turnIsTraced_, true);
  if (!sharesTimes) times_.duration = Clock::now() - times_.start;
  trace_->addCall(label, slot.number.load(std::memory_order_relaxed), times_,
                  (failed ? Trace::kFailed : 0U) | (sharesTimes ? Trace::kSharesTimes : 0U));
}

void CallLog::addMessage(const Call& call, Instant start, bool failed) {
  ++messages_;
  if (!failed) messageBytes_ += call.bytes;
  if (!trace_) return;
  trace_->addCall({communicator_, ranks_, signatureOf(call), call.name, call.bytes}, 0,
                  {start, {}, {}, Clock::now() - start},
                  Trace::kUnordered | (failed ? Trace::kFailed : 0U));
}

CallLog::Totals CallLog::totals() const {
  return {calls_ + messages_, bytes_ + messageBytes_, Duration(waited_.load())};
}

std::optional<Duration> CallLog::busyFor() const {
  const int64_t since = busySince_;
  return since == 0 ? std::nullopt : std::optional(Duration(coarseNow() - since));
}

std::vector<CallLog::Entry> CallLog::last(size_t most) const {
  struct Copy {
    uint64_t index;
    Signature signature;
    uint64_t number;
    int64_t endedAt;
    bool failed;
    std::array<char, sizeof(Slot::name)> name;
  };
  // The slots are copied before they are put in words, since a fast job soon overwrites them.
  std::vector<Copy> copies;
  copies.reserve(most);
  const uint64_t end = begun_.load(std::memory_order_acquire);
  for (uint64_t index = end - std::min<uint64_t>(end, most); index < end; ++index) {
    const Slot& slot = ring_[index % kRingSize];
    Copy& copy = copies.emplace_back(Copy{index, {}, slot.number, slot.endedAt, slot.failed, {}});
    load(slot.signature, &copy.signature);
    load(slot.name, copy.name.data());
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  const uint64_t writing = begun_.load(std::memory_order_relaxed);

  std::vector<Entry> entries;
  for (const Copy& copy : copies) {
    if (copy.index + kRingSize <= writing) continue;
    Entry& entry = entries.emplace_back(
        Entry{describe(copy.signature, copy.name.data(), ranks_), copy.number, {}, false});
    if (copy.endedAt == 0) continue;
    entry.endedAgo = Duration(coarseNow() - copy.endedAt);
    entry.failed = copy.failed;
  }
  return entries;
}

}  // namespace collectives
