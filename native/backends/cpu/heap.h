// The memory behind alloc(): one shared file for each process, which its peers map too. What an
// array leaves is used again, so the file, its mappings and its memory follow what is live. Any
// thread may use it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/call.h"
#include "core/host_allocation.h"
#include "transport/shared_file.h"

namespace collectives::cpu {

const SharedFile& ownHeap();

// Returns an offset that no live allocation reaches past.
size_t ownHeapBytes();

// Whole pages of the heap.
class HeapAllocation final : public HostAllocation {
 public:
  static std::shared_ptr<HostAllocation> allocate(size_t bytes);
  // Returns the allocation that holds `address`, if peers can still reach it.
  static std::shared_ptr<HeapAllocation> sharing(const std::byte* address);

  HeapAllocation(std::byte* data, size_t bytes, Range pages)
      : HostAllocation(data, bytes), pages_(pages) {}
  ~HeapAllocation() override;

  uint64_t offsetOf(const std::byte* address) const { return pages_.offset + (address - data()); }

  // Keeps its part of the file from ever being used again, since a stopped peer may resume a call
  // that has failed here, and read or write there.
  void retire() noexcept { retired_ = true; }
  // Also puts the whole pages of a range out of peers' reach. Their contents are lost.
  void makePrivate(std::byte* begin, std::byte* end) noexcept;

 private:
  const Range pages_;  // in the file
  std::atomic<bool> shared_{true};
  std::atomic<bool> retired_{false};
};

}  // namespace collectives::cpu
