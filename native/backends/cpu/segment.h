// The memory that a communicator's ranks share. Each rank has a region of it, whose size does not
// grow with the arrays. A rank writes only its own counters. All of it starts as zeros.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/signature.h"
#include "runtime/waiter.h"
#include "transport/shared_file.h"
#include "util/futex.h"
#include "util/sizes.h"

namespace collectives::cpu {

// One address for each rank.
using PeerPointers = std::vector<std::byte*>;

// Processors fetch neighbouring cache lines in pairs.
constexpr size_t kFalseSharingBytes = 2 * kCacheLine;

// A rank posts this when it reaches a collective. It alternates between two, so no second barrier
// is needed: once all ranks have posted the next header, all have finished with this one.
struct alignas(kFalseSharingBytes) CallHeader {
  std::atomic<uint64_t> stamp;
  Signature signature;
  std::array<std::byte, 32> payload;  // tiny arrays cross in the same cache line
};

struct alignas(kFalseSharingBytes) Counter {
  std::atomic<uint64_t> value;

  // Publishes all that this rank has written, and says that it has finished what it has read.
  void set(uint64_t count) { value.store(count, std::memory_order_release); }
  uint64_t get() const { return value.load(std::memory_order_acquire); }
};

// One rank's end of its transfers with one peer, in one direction.
struct alignas(kCacheLine) P2pSlot {
  std::atomic<uint64_t> posted;
  std::atomic<uint64_t> chunks;
  Signature signature;
};

struct RankRegion {
  std::array<CallHeader, 2> headers;
  Counter staged;    // rounds of the pipeline
  Counter consumed;  // likewise
  Counter finished;  // see zero_copy.cc
};

// The sizes that all ranks derive from their number.
struct Geometry {
  static constexpr size_t kSlots = 4;

  Geometry(int ranks, bool oversubscribed);

  size_t eagerBytes;  // the most data that a rank posts with its header
  size_t slotBytes;
  size_t p2pChunkBytes;  // of one buffer for sends
};

class Segment {
 public:
  // `oversubscribed` says that the ranks outnumber their cores.
  static size_t bytesFor(int ranks, bool oversubscribed);
  Segment(const FileDescriptor& file, int rank, int ranks, bool oversubscribed);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(regions_.size()); }
  const std::vector<int>& peers() const { return peers_; }
  const Geometry& geometry() const { return geometry_; }
  size_t bytes() const { return mapping_->bytes(); }

  RankRegion& region(int rank) const { return *regions_[rank]; }
  RankRegion& own() const { return *regions_[rank_]; }
  const PeerPointers& payloads(uint64_t call) const { return payloads_[call % 2]; }
  const PeerPointers& eagerBuffers(uint64_t call) const { return eager_[call % 2]; }
  const PeerPointers& slots(uint64_t round) const { return slots_[round % Geometry::kSlots]; }
  std::byte* p2pBuffer(int sender, uint64_t chunk) const {
    return p2pBuffers_[chunk % Geometry::kSlots][sender];
  }
  P2pSlot& p2pSlot(int owner, int peer, bool outgoing) const {
    return reinterpret_cast<P2pSlot*>(p2pSlots_[owner])[2 * peer + (outgoing ? 1 : 0)];
  }

  // Returns the lowest of the peers' counters.
  uint64_t slowest(Counter RankRegion::*counter) const {
    uint64_t lowest = UINT64_MAX;
    for (const int peer : peers_) lowest = std::min(lowest, (region(peer).*counter).get());
    return lowest;
  }

  // Call after a change that a peer may be waiting for.
  void notify() const { futex_->notify(); }

  // Returns false when the call must move to the background.
  bool waitForMemory(FunctionRef<bool()> ready, Waiter& waiter) const {
    return waiter.waitForMemory(*futex_, ready, oversubscribed_);
  }

  // Does `notify`, and waits for the peers to arrive. `notify` stalls until our last store has left
  // this core, so a short spin comes first and hides that time. It does not delay a sleeping peer,
  // since such a peer has done its part, and so the spin ends at once.
  template <typename Ready>
  bool notifyAndWait(const Ready& ready, Waiter& waiter) const {
    constexpr int kSpins = 256;
    bool seen = ready();
    for (int spins = oversubscribed_ ? 0 : kSpins; spins > 0 && !seen; --spins) seen = ready();
    notify();
    return seen || waiter.forPeers([&] { return waitForMemory(ready, waiter); });
  }

 private:
  const int rank_;
  const bool oversubscribed_;
  const Geometry geometry_;
  const std::shared_ptr<Mapping> mapping_;
  Futex* futex_;
  std::vector<int> peers_;
  std::vector<RankRegion*> regions_;
  std::array<PeerPointers, 2> payloads_;
  std::array<PeerPointers, 2> eager_;
  std::array<PeerPointers, Geometry::kSlots> slots_;
  std::array<PeerPointers, Geometry::kSlots> p2pBuffers_;
  PeerPointers p2pSlots_;
};

}  // namespace collectives::cpu
