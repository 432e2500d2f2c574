// The memory behind alloc(): one shared file for each process, which its peers map too. No part of
// it is used twice, so a peer that writes late can only hit what was its to write.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>

#include "backends/cpu/shared_file.h"
#include "core/host_allocation.h"

namespace collectives::cpu {

const SharedFile& ownHeap();

// Whole pages of the heap.
class HeapAllocation final : public HostAllocation {
 public:
  static std::shared_ptr<HostAllocation> allocate(size_t bytes);

  // Returns the allocation that holds `address`, if peers can still reach it.
  static std::shared_ptr<HeapAllocation> sharing(const std::byte* address);

  HeapAllocation(std::unique_ptr<Mapping> mapping, uint64_t offset, size_t bytes);
  ~HeapAllocation() override;

  uint64_t offsetOf(const std::byte* address) const { return offset_ + (address - data()); }

  // Puts the whole pages of a range out of peers' reach. Their contents are lost.
  void makePrivate(std::byte* begin, std::byte* end) noexcept;

 private:
  const std::unique_ptr<Mapping> mapping_;
  const uint64_t offset_;
  std::atomic<bool> shared_{true};
};

// Another rank's heap, mapped where it is needed.
class PeerHeap {
 public:
  PeerHeap() = default;
  explicit PeerHeap(SharedFile file) : file_(std::move(file)) {}

  // The address is valid until the next `trim`.
  std::byte* map(uint64_t offset, size_t bytes);

  // Unmaps old windows. The heap never reuses an offset, so they would otherwise pile up.
  void trim();

 private:
  SharedFile file_;
  std::map<std::pair<uint64_t, uint64_t>, std::unique_ptr<Mapping>> windows_;  // by begin and end
};

}  // namespace collectives::cpu
