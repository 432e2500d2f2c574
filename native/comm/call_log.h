#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "comm/trace.h"
#include "core/signature.h"
#include "runtime/waiter.h"

namespace collectives {

// A communicator's totals and a ring of its last calls, which are always kept. The calls also go to
// a trace, if there is one. The thread that runs the calls writes, and any thread may read. A short
// call takes no lock and allocates nothing here, unless it is traced.
class CallLog {
 public:
  struct Totals {
    uint64_t calls = 0;
    uint64_t bytes = 0;
    Duration waited{};
  };

  struct Entry {
    std::string call;  // in words
    uint64_t number;   // among the collectives, from 1; 0 for a send or a receive
    std::optional<Duration> endedAgo;
    bool failed;
  };

  CallLog(std::string communicator, int ranks, std::shared_ptr<Trace> trace)
      : communicator_(std::move(communicator)), ranks_(ranks), trace_(std::move(trace)) {}

  const std::string& communicator() const { return communicator_; }

  // A collective, or a batch of sends and receives, takes its turn from `startTurn` to `endTurn`.
  // `pauseTurn` comes whenever it leaves a thread, the last time included.
  void startTurn(const Waiter& waiter) {
    busySince_.store(coarseNow(), std::memory_order_relaxed);
    times_.waited = {};
    if (trace_) startTracing(waiter);
  }
  void pauseTurn(Waiter& waiter) { times_.waited += waiter.takeWaitForPeers(); }
  void endTurn() {
    add(waited_, times_.waited.count());
    busySince_.store(0, std::memory_order_relaxed);
  }

  // Within a turn, each of its calls is begun and then ended.
  void begin(const Signature& signature, const std::string& name, uint64_t number) {
    const uint64_t index = begun_.load(std::memory_order_relaxed);
    // A reader that sees any of these stores must also see that the ring has come round.
    std::atomic_thread_fence(std::memory_order_release);
    Slot& slot = ring_[index % kRingSize];
    store(slot.signature, &signature);
    slot.number.store(number, std::memory_order_relaxed);
    slot.endedAt.store(0, std::memory_order_relaxed);
    name.empty() ? slot.name[0].store(0, std::memory_order_relaxed) : storeName(slot, name);
    begun_.store(index + 1, std::memory_order_release);
  }
  void end(const Signature& signature, const std::string& name, size_t bytes, bool failed) {
    Slot& slot = ring_[(begun_.load(std::memory_order_relaxed) - 1) % kRingSize];
    slot.failed.store(failed, std::memory_order_relaxed);
    slot.endedAt.store(coarseNow(), std::memory_order_release);
    add(calls_, 1);
    if (!failed) add(bytes_, bytes);
    if (trace_) traceCall({communicator_, ranks_, signature, name, bytes}, slot, failed);
  }

  // Counts a sendObject or a recvObject that has settled. Any thread may call it.
  void addMessage(const Call& call, Instant start, bool failed);

  Totals totals() const;
  // This changes whenever a call in the communicator's order ends.
  uint64_t turnsEnded() const { return calls_; }
  // Returns how long the running turn has lasted, if there is one.
  std::optional<Duration> busyFor() const;
  // Returns up to `most` calls, the latest last. That one may still be running.
  std::vector<Entry> last(size_t most) const;

 private:
  static constexpr size_t kRingSize = 32;

  template <size_t kCount>
  using Words = std::array<std::atomic<uint64_t>, kCount>;

  struct Slot {
    Words<sizeof(Signature) / sizeof(uint64_t)> signature{};
    std::atomic<uint64_t> number{0};
    std::atomic<int64_t> endedAt{0};
    std::atomic<bool> failed{false};
    Words<8> name{};  // which ends with a zero, and may have been shortened
  };

  template <size_t kCount>
  static void store(Words<kCount>& words, const void* bytes) {
    for (size_t index = 0; index < kCount; ++index) {
      uint64_t word = 0;
      std::memcpy(&word, static_cast<const char*>(bytes) + index * sizeof word, sizeof word);
      words[index].store(word, std::memory_order_relaxed);
    }
  }
  template <size_t kCount>
  static void load(const Words<kCount>& words, void* bytes) {
    for (size_t index = 0; index < kCount; ++index) {
      const uint64_t word = words[index].load(std::memory_order_relaxed);
      std::memcpy(static_cast<char*>(bytes) + index * sizeof word, &word, sizeof word);
    }
  }
  // There is one writer, so this needs no locked instruction.
  static void add(std::atomic<uint64_t>& total, uint64_t amount) {
    total.store(total.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  static void storeName(Slot& slot, const std::string& name);
  void startTracing(const Waiter& waiter);
  void traceCall(const TraceLabel& label, const Slot& slot, bool failed);

  const std::string communicator_;
  const int ranks_;
  const std::shared_ptr<Trace> trace_;

  std::atomic<uint64_t> begun_{0};
  std::atomic<int64_t> busySince_{0};
  std::atomic<uint64_t> calls_{0};
  std::atomic<uint64_t> bytes_{0};
  std::atomic<uint64_t> waited_{0};
  CallTimes times_;            // of the running turn
  bool turnIsTraced_ = false;  // whether one of its calls has been
  std::array<Slot, kRingSize> ring_;
  std::atomic<uint64_t> messages_{0};
  std::atomic<uint64_t> messageBytes_{0};
};

}  // namespace collectives
