#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "comm/distributed_lock.h"
#include "core/call.h"
#include "core/host_allocation.h"
#include "device/access_order.h"
#include "device/copy_queue.h"
#include "device/device.h"

namespace collectives {

// Gives the communicators of one card its hardware queues one at a time. See LaunchOrder.
struct LaunchLock {
  LocalLock lock;
  std::atomic<int> communicators{0};  // that take it
};

// A device as programs see it: its memory, and the order of the work on that memory. Every
// communicator and array on the card holds it. Any thread may use it.
class DeviceContext : public std::enable_shared_from_this<DeviceContext> {
 public:
  // A library, by any address of its own, and the number that it gives a card.
  using Key = std::pair<const void*, int>;

  // Returns this process's one context for a card. It calls `openDevice` unless the card is open.
  static std::shared_ptr<DeviceContext> open(Key key,
                                             FunctionRef<std::shared_ptr<Device>()> openDevice);
  explicit DeviceContext(std::shared_ptr<Device> device);

  const std::shared_ptr<Device>& device() const { return device_; }

  const std::shared_ptr<LaunchLock>& launchLock() const { return launchLock_; }

  // Both are released in the background, since a library may make that wait for its streams.
  std::shared_ptr<std::byte> allocate(size_t bytes);
  std::shared_ptr<HostAllocation> allocatePinned(size_t bytes);

  AccessOrder& accessOrder() { return accessOrder_; }
  CopyQueue& copyQueue() const { return *copyQueue_; }

 private:
  std::shared_ptr<std::byte> own(Buffer buffer, size_t bytes);

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<CopyQueue> copyQueue_;
  const std::shared_ptr<LaunchLock> launchLock_ = std::make_shared<LaunchLock>();
  AccessOrder accessOrder_;
};

}  // namespace collectives
