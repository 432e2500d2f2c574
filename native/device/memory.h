// Owners of the memory that a Device allocates.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <memory>
#include <string>
#include <utility>

#include "core/host_allocation.h"
#include "device/device.h"

namespace collectives {

// A buffer of ours that grows to the largest size asked of it. It is on the card, or pinned on the
// host. With no device it is ordinary host memory.
class Scratch {
 public:
  enum class Place { OnDevice, OnHost };

  Scratch(Device* device, Place place) : device_(device), place_(place) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(); }

  // The contents are lost if it grows. If that fails, it stays as it was.
  void reserve(size_t bytes) {
    if (bytes <= bytes_) return;
    std::byte* larger = allocate(bytes);
    release();
    data_ = larger;
    bytes_ = bytes;
  }

  std::byte* data() const { return data_; }

 private:
  std::byte* allocate(size_t bytes) const {
    if (device_ != nullptr) {
      return place_ == Place::OnDevice ? device_->allocate(bytes) : device_->allocateHost(bytes);
    }
    if (void* address = std::malloc(bytes)) return static_cast<std::byte*>(address);
    throw Error(ErrorCode::OutOfMemory,
                "Could not allocate " + std::to_string(bytes) +
                    " bytes of host memory. Free some, or use smaller arrays");
  }

  void release() {
    if (std::exchange(bytes_, 0) == 0) return;
    if (device_ == nullptr) return std::free(data_);
    place_ == Place::OnDevice ? device_->release(data_) : device_->releaseHost(data_);
  }

  Device* const device_;
  const Place place_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

// The memory of an array from alloc(), which `device` can copy to and from directly.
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
