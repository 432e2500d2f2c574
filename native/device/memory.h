// Memory from a Card, owned.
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
  enum class Place { Card, Host };

  Scratch(Card& card, Place place) : card_(card), place_(place) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(); }

  // Loses the contents if it grows.
  void reserve(size_t bytes) {
    if (bytes <= bytes_) return;
    release();
    data_ = place_ == Place::Card ? card_.allocate(bytes) : card_.allocateHost(bytes);
    bytes_ = bytes;
  }

  std::byte* data() const { return data_; }

 private:
  void release() {
    if (std::exchange(bytes_, 0) == 0) return;
    place_ == Place::Card ? card_.release(data_) : card_.releaseHost(data_);
  }

  Card& card_;
  const Place place_;
  std::byte* data_ = nullptr;
  size_t bytes_ = 0;
};

// The memory of an array from alloc(), which `card` can copy to and from as it lies.
class PinnedBlock final : public HostBlock {
 public:
  PinnedBlock(const Card& card, std::shared_ptr<std::byte> memory, size_t bytes)
      : HostBlock(memory.get(), bytes), card_(card), memory_(std::move(memory)) {}

  static bool pins(const Card& card, const std::byte* address) {
    const auto block = std::dynamic_pointer_cast<PinnedBlock>(holding(address));
    return block && &block->card_ == &card;
  }

 private:
  const Card& card_;
  const std::shared_ptr<std::byte> memory_;
};

}  // namespace collectives
