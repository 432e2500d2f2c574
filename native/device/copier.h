#pragma once

#include <memory>

#include "core/call.h"
#include "device/device.h"
#include "runtime/waiter.h"

namespace collectives {

// Returns the most that is staged at once.
size_t chunkBytes();

// Returns the size below which staging a host array costs less than finding out that it is pinned.
size_t minPinnedBytes();

// Copies between a program's arrays, wherever they are, and one buffer that the library can use.
// That buffer is on the card, or on the host if there is no device.
//
// A round of copies is either uploads or downloads, at ascending offsets, followed by `finish`.
class Copier {
 public:
  static std::unique_ptr<Copier> create(Device* device);
  virtual ~Copier() = default;

  // Makes room for copies in which `offset + bytes` reaches this far.
  virtual void reserve(size_t bytes) = 0;

  virtual void upload(std::byte* buffer, size_t offset, Buffer from, size_t bytes) = 0;
  virtual void download(Buffer to, const std::byte* buffer, size_t offset, size_t bytes) = 0;

  // Starts any copy that was held back to be merged with the next, without waiting for it.
  virtual void flush() = 0;
  virtual void finish(Waiter& waiter) = 0;

  // Drops the round after a failure, and waits a moment for copies that have started. Returns
  // `isIdle`.
  virtual bool drain() noexcept = 0;
  virtual bool isIdle() noexcept = 0;
};

}  // namespace collectives
