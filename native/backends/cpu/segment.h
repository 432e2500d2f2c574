// The memory that a communicator's ranks share. Each rank has a seat there, of a size that does
// not grow with the arrays, and writes only its own counters. All of it starts as zeros.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "backends/cpu/shared_file.h"
#include "core/signature.h"
#include "runtime/waiter.h"
#include "util/futex.h"
#include "util/sizes.h"

namespace collectives::cpu {

// One address for each rank.
using Shelves = std::vector<std::byte*>;

// Neighbouring lines are fetched in pairs.
constexpr size_t kApart = 2 * kCacheLine;

// A rank's word that it has reached a collective. Two alternate, so no second barrier is needed:
// once all ranks have posted the next, all have finished with this one.
struct alignas(kApart) Notice {
  std::atomic<uint64_t> stamp;
  Signature signature;
  std::array<std::byte, 32> payload;  // tiny arrays cross in the same cache line
};

struct alignas(kApart) Counter {
  std::atomic<uint64_t> value;

  // Publishes all that this rank has written, and says that it has finished what it has read.
  void set(uint64_t count) { value.store(count, std::memory_order_release); }
  uint64_t get() const { return value.load(std::memory_order_acquire); }
};

// One rank's end of its transfers with one peer, in one direction.
struct alignas(kCacheLine) Port {
  std::atomic<uint64_t> posted;
  std::atomic<uint64_t> chunks;
  Signature terms;
};

struct Seat {
  std::array<Notice, 2> notices;
  Counter staged;    // rounds of the pipeline
  Counter consumed;  // likewise
  Counter finished;  // with peers' own arrays
};

// The sizes that all ranks derive from their number.
struct Geometry {
  static constexpr size_t kSlots = 4;

  Geometry(int ranks, bool crowded);

  size_t eagerBytes;  // the most that a rank posts with its notice
  size_t slotBytes;
  size_t mailBytes;  // of a slot for sends
};

class Board {
 public:
  // `crowded` says that the ranks outnumber their cores.
  static size_t bytesFor(int ranks, bool crowded);
  Board(const Descriptor& file, int rank, int ranks, bool crowded);

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(seats_.size()); }
  const std::vector<int>& peers() const { return peers_; }
  const Geometry& geometry() const { return geometry_; }
  size_t bytes() const { return mapping_->bytes(); }

  Seat& seat(int rank) const { return *seats_[rank]; }
  Seat& own() const { return *seats_[rank_]; }
  const Shelves& payloads(uint64_t call) const { return payloads_[call % 2]; }
  const Shelves& eagerShelves(uint64_t call) const { return eager_[call % 2]; }
  const Shelves& slots(uint64_t round) const { return slots_[round % Geometry::kSlots]; }
  std::byte* mail(int sender, uint64_t chunk) const {
    return mail_[chunk % Geometry::kSlots][sender];
  }
  Port& port(int owner, int peer, bool outgoing) const {
    return reinterpret_cast<Port*>(ports_[owner])[2 * peer + (outgoing ? 1 : 0)];
  }

  // The lowest of the peers' counters.
  uint64_t slowest(Counter Seat::*counter) const {
    uint64_t lowest = UINT64_MAX;
    for (const int peer : peers_) lowest = std::min(lowest, (seat(peer).*counter).get());
    return lowest;
  }

  // Call after a change that a peer may be waiting for.
  void ring() const { bell_->ring(); }

  // False when the call must move to the background.
  bool watch(Condition ready, Waiter& waiter) const {
    return waiter.watch(*bell_, ready, crowded_);
  }

  // As ring, then watch. Ringing stalls until our last store has left this core, so a short wait
  // comes first and hides that. Peers that sleep have done their part, and end it at once.
  template <typename Ready>
  bool ringAndWatch(const Ready& ready, Waiter& waiter) const {
    constexpr int kGlances = 256;
    bool seen = ready();
    for (int glances = crowded_ ? 0 : kGlances; glances > 0 && !seen; --glances) seen = ready();
    ring();
    return seen || watch(ready, waiter);
  }

 private:
  const int rank_;
  const bool crowded_;
  const Geometry geometry_;
  const std::shared_ptr<Mapping> mapping_;
  Doorbell* bell_;
  std::vector<int> peers_;
  std::vector<Seat*> seats_;
  std::array<Shelves, 2> payloads_;
  std::array<Shelves, 2> eager_;
  std::array<Shelves, Geometry::kSlots> slots_;
  std::array<Shelves, Geometry::kSlots> mail_;
  Shelves ports_;
};

}  // namespace collectives::cpu
