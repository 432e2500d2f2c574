// A card simulated in software, as strict as a real one.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "device/device.h"

namespace collectives {

// Its addresses fault when the host dereferences them, its copies happen only when their stream is
// polled, and its fresh memory is not zeroed. Misuse throws ErrorCode::Backend.
class SimulatedDevice : public Device {
 public:
  // Capacity costs no memory until it is allocated.
  static constexpr size_t kDefaultCapacity = size_t{16} << 30;

  struct Usage {
    size_t allocations = 0;  // live now
    size_t bytes = 0;        // live now
    size_t peakBytes = 0;
  };

  explicit SimulatedDevice(std::string name, size_t capacity = kDefaultCapacity);
  ~SimulatedDevice() override;

  std::string name() const override { return name_; }
  std::byte* allocate(size_t bytes) override;
  void release(std::byte* address) noexcept override;
  std::byte* allocateHost(size_t bytes) override;
  void releaseHost(std::byte* address) noexcept override;
  std::unique_ptr<Stream> openStream() override;

  // Returns the host memory behind a range of the card, which must lie inside one live allocation.
  std::byte* translate(const std::byte* address, size_t bytes) const;

  // Makes a copy that a stream has queued.
  void copyNow(Direction direction, std::byte* to, const std::byte* from, size_t bytes) const;

  // Lets streams copy to and from the caller's own host memory, until releaseHost.
  void registerHost(std::byte* address, size_t bytes);

  // Whether a range lies inside one live block of card memory, or of host memory.
  bool holds(const std::byte* address, size_t bytes) const;
  bool holdsHost(const std::byte* address, size_t bytes) const;

  size_t capacity() const { return capacity_; }
  Usage usage() const;
  Usage hostUsage() const;

 private:
  struct Free {
    void operator()(std::byte* bytes) const;
  };
  using Storage = std::unique_ptr<std::byte, Free>;

  // Blocks by their first address.
  struct Allocations {
    struct Block {
      size_t bytes;
      Storage storage;  // null for registered memory
    };

    void add(std::byte* address, size_t bytes, Storage storage);
    size_t remove(std::byte* address);  // its size, or 0 if no block starts there
    std::byte* find(const std::byte* address, size_t bytes) const;

    std::map<std::byte*, Block, std::less<>> blocks;
    Usage usage;
  };

  static Storage freshStorage(size_t bytes);

  const std::string name_;
  const size_t capacity_;
  mutable std::mutex mutex_;
  Allocations device_;
  Allocations host_;
};

}  // namespace collectives
