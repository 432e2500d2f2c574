// Memory from a Device, owned.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "core/host_allocation.h"
#include "device/device.h"

namespace collectives {

// A buffer of ours, on the card or pinned on the host, that grows to the largest size asked of it.
class Scratch {
 public:
  enum class Place { OnDevice, OnHost };

  Scratch(Device& device, Place place) : device_(device), place_(place) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(); }

  // Loses the contents if it grows.
  void reserve(size_t bytes) {
    if (bytes <= bytes_) return;
    release();
    data_ = place_ == Place::OnDevice ? device_.allocate(bytes) : device_.allocateHost(bytes);
    bytes_ = bytes;
  }

  std::byte* data() const { return data_; }

 private:
  void release() {
    if (std::exchange(bytes_, 0) == 0) return;
    place_ == Place::OnDevice ? device_.release(data_) : device_.releaseHost(data_);
  }

  Device& device_;
  const Place place_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

// The memory of an array from alloc(), which `device` can copy to and from as it lies.
class PinnedAllocation final : public HostAllocation {
 public:
  PinnedAllocation(const Device& device, std::shared_ptr<std::byte> memory, size_t bytes)
      : HostAllocation(memory.get(), bytes), device_(device), memory_(std::move(memory)) {}

  static bool pins(const Device& device, const std::byte* address) {
    const auto block = std::dynamic_pointer_cast<PinnedAllocation>(containing(address));
    return block && &block->device_ == &device;
  }

 private:
  const Device& device_;
  const std::shared_ptr<std::byte> memory_;
};

}  // namespace collectives
