#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "backends/cpu/segment.h"
#include "core/call.h"

namespace collectives::cpu {

// Carries a range of a call between this rank's arrays and shelves that peers can see. It never
// waits. Where the input has a block for each rank, they lie `stride` apart on a shelf.
class Mover {
 public:
  Mover(int rank, int size) : rank_(rank), size_(size), sources_(size), targets_(size) {}

  // Puts on this rank's shelf what the others need from it.
  void give(const Call& call, Range range, std::byte* shelf, size_t stride);

  // Makes this rank's result from its own input and the others' shelves.
  void take(const Call& call, Range range, const Shelves& shelves, size_t stride);

  void pack(const Call& call, Range range, std::byte* to);
  void unpack(const Call& call, Range range, const std::byte* from);

  // Folds a range for every rank that takes the result. A peer's input lies at from[peer] + at, and
  // its result goes to to[peer] + at, in the same pass.
  void foldForAll(const Call& call, Range range, const Shelves& from, const Shelves& to, size_t at);

  void copy(std::byte* to, const std::byte* from, size_t bytes);

  uint64_t movedBytes() const { return moved_.load(std::memory_order_relaxed); }

 private:
  void fold(const Call& call, const Run& run, const std::byte* own, const Shelves& from, size_t at,
            size_t targets);
  void count(size_t bytes) { moved_.store(movedBytes() + bytes, std::memory_order_relaxed); }

  const int rank_;
  const int size_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> targets_;
  std::atomic<uint64_t> moved_{0};
};

}  // namespace collectives::cpu
