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
#include "device/device.h"
#include "runtime/work_queue.h"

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
  // Card memory that a task uses.
  struct Extent {
    const std::byte* address;
    size_t bytes;
  };

  // A library, by any address of its own, and the number that it gives a card.
  using Key = std::pair<const void*, int>;

  // Returns this process's one context for a card. It calls `openDevice` unless the card is open.
  static std::shared_ptr<DeviceContext> open(Key key,
                                             FunctionRef<std::shared_ptr<Device>()> openDevice);
  explicit DeviceContext(std::shared_ptr<Device> device);
  ~DeviceContext();

  const std::shared_ptr<Device>& device() const { return device_; }

  const std::shared_ptr<LaunchLock>& launchLock() const { return launchLock_; }

  // Both are released in the background, since a library may make that wait for its streams.
  std::shared_ptr<std::byte> allocate(size_t bytes);
  std::shared_ptr<HostAllocation> allocatePinned(size_t bytes);

  // Makes a task for `submitCopy`. One side is on the card and the other is not.
  std::shared_ptr<Task> makeCopy(Buffer to, Buffer from, size_t bytes);

  // The copy runs after every earlier call on that memory.
  void submitCopy(std::shared_ptr<Task> copy, const std::vector<Extent>& extents);

  // The task runs after every earlier copy to or from that memory.
  void submit(WorkQueue& queue, std::shared_ptr<Task> task, const std::vector<Extent>& extents);

 private:
  class CopyQueue;

  // A task that may still be using an extent.
  struct Use {
    Extent extent;
    std::weak_ptr<WorkQueue> queue;  // which may hold this DeviceContext
    uint64_t sequence;
  };
  using Uses = std::deque<Use>;

  std::shared_ptr<std::byte> own(std::byte* address, void (Device::*release)(std::byte*) noexcept);
  void submitAfter(WorkQueue& queue, std::shared_ptr<Task> task, const std::vector<Extent>& extents,
                   Uses& earlier, Uses& own);

  const std::shared_ptr<Device> device_;
  const std::shared_ptr<CopyQueue> copyQueue_;
  const std::shared_ptr<LaunchLock> launchLock_ = std::make_shared<LaunchLock>();

  std::mutex mutex_;
  Uses copies_;
  Uses calls_;
};

}  // namespace collectives
