#pragma once

#include <memory>

#include "core/call.h"
#include "device/device.h"
#include "runtime/waiter.h"
#include "util/sizes.h"

namespace collectives {

// Cards have been measured to copy to and from the host at 20 to 25 GB/s, and to reduce at 64 GB/s
// or more. So a chunk of this size takes about 0.4 ms, beside which the launches and waits for it
// are small, and an array of a few chunks still overlaps its copies with its collectives.
constexpr size_t kCardChunkBytes = 8 * kMiB;

// Returns the most that a read or a write of card memory stages at once.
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
  // Returns whether `finish` would not have to wait for the copies that have started.
  virtual bool poll() = 0;
  virtual void finish(Waiter& waiter) = 0;

  // Drops the round after a failure. Returns whether the copies that had started have ended.
  virtual bool cancel() noexcept = 0;
};

}  // namespace collectives
