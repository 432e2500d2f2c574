#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/call.h"

namespace collectives {

// How many calls one rank has made that involve another.
struct CallCounts {
  uint64_t collectives = 0;
  uint64_t sends = 0;
  uint64_t receives = 0;

  // Returns whether a peer with these counts has matched every one of `ours`.
  bool covers(const CallCounts& ours) const {
    return collectives >= ours.collectives && receives >= ours.sends && sends >= ours.receives;
  }
};

// Counts the calls that a rank has begun and ended with each peer. Comparing two ranks' counts
// shows which of them is behind. The thread that runs the calls writes with no lock, and any thread
// may read.
class SequenceCounters {
 public:
  explicit SequenceCounters(int ranks) : sends_(ranks), receives_(ranks) {}

  void begin(const Call& /*call*/) { collectives_.begun.set(collectives_.ended.get() + 1); }
  void end(const Call& /*call*/) { collectives_.ended.set(collectives_.begun.get()); }

  // This also sets Transfer::number.
  void begin(Transfer& transfer) {
    Counter& counter = counterOf(transfer);
    transfer.number = ++counter.numbered;
    // A refused transfer needs nothing from its peer.
    if (!transfer.call.refusal) counter.begun.set(transfer.number);
  }

  void end(const Transfer& transfer) { counterOf(transfer).ended.set(transfer.number); }

  CallCounts begun(int peer) const { return countsOf(&Counter::begun, peer); }
  CallCounts ended(int peer) const { return countsOf(&Counter::ended, peer); }

  bool inCollective() const { return collectives_.open(); }

  // Returns whether the running call involves `peer`.
  bool busyWith(int peer) const {
    return collectives_.open() || sends_[peer].open() || receives_[peer].open();
  }

 private:
  class RelaxedCount {
   public:
    uint64_t get() const { return value_.load(std::memory_order_relaxed); }
    void set(uint64_t value) { value_.store(value, std::memory_order_relaxed); }

   private:
    std::atomic<uint64_t> value_{0};
  };

  struct Counter {
    RelaxedCount begun;
    RelaxedCount ended;
    uint64_t numbered = 0;

    bool open() const { return begun.get() > ended.get(); }
  };

  Counter& counterOf(const Transfer& transfer) {
    return (transfer.outgoing() ? sends_ : receives_)[transfer.peer()];
  }

  CallCounts countsOf(RelaxedCount Counter::*count, int peer) const {
    return {(collectives_.*count).get(), (sends_[peer].*count).get(),
            (receives_[peer].*count).get()};
  }

  Counter collectives_;
  std::vector<Counter> sends_;
  std::vector<Counter> receives_;
};

}  // namespace collectives
