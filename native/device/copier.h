#pragma once

#include <memory>
#include <vector>

#include "core/call.h"
#include "device/device.h"
#include "device/memory.h"
#include "device/pending_work.h"
#include "runtime/waiter.h"

namespace collectives {

// The most that is staged at once.
size_t chunkBytes();

// Copies between a program's arrays, wherever they live, and one buffer on the card. Ordinary host
// arrays pass through pinned memory, where neighbours are joined into one copy.
// A trip is `load` or `unload` in ascending order, then `depart`, then `finish`.
class StagedCopier {
 public:
  // With `hostIsCard`, every array counts as lying on the card.
  StagedCopier(Device& device, bool hostIsCard);

  // `at + bytes` may reach this far for ordinary host arrays.
  void reserve(size_t bytes);

  void load(std::byte* buffer, size_t at, Buffer from, size_t bytes);
  void unload(Buffer to, const std::byte* buffer, size_t at, size_t bytes);
  void depart();
  void finish(Waiter& waiter);

  // After a failure: drops the trip, and gives the copies under way a moment. Returns `isIdle`.
  bool drain() noexcept;
  bool isIdle() noexcept;

 private:
  struct Delivery {
    std::byte* to;
    size_t at;
    size_t bytes;
  };

  bool copyAsItLies(Direction direction, Buffer array, std::byte* onDevice, size_t bytes);
  void extend(Direction direction, std::byte* buffer, size_t at, size_t bytes);
  void copy(Direction direction, Buffer array, std::byte* onDevice, size_t bytes);

  Device& device_;
  const bool hostIsCard_;
  const size_t worthLookingUp_;
  Scratch pinned_;
  const std::unique_ptr<Stream> stream_;
  PendingWork pendingWork_;

  // The stretch of pinned memory that has yet to depart.
  Direction direction_ = Direction::Upload;
  std::byte* buffer_ = nullptr;
  Range stretch_{};
  std::vector<Delivery> deliveries_;
};

}  // namespace collectives
