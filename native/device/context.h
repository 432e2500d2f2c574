#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "backends/ccl/launch_order.h"
#include "backends/ccl/vendor.h"
#include "core/call.h"
#include "core/host_allocation.h"
#include "runtime/work_queue.h"

namespace collectives {

// A card as programs see it: its memory, and the order of the work on that memory. Every
// communicator and array on the card holds it. Any thread may use it.
class DeviceContext : public std::enable_shared_from_this<DeviceContext> {
 public:
  // Card memory that a task uses.
  struct Extent {
    const std::byte* address;
    size_t bytes;
  };

  static std::shared_ptr<DeviceContext> open(Vendor& vendor, int number);
  explicit DeviceContext(std::shared_ptr<Device> card);
  ~DeviceContext();

  const std::shared_ptr<Device>& card() const { return card_; }

  const std::shared_ptr<Turnstile>& turnstile() const { return turnstile_; }

  // Both are given back in the background, since a library may make that wait for its streams.
  std::shared_ptr<std::byte> allocate(size_t bytes);
  std::shared_ptr<HostAllocation> allocatePinned(size_t bytes);

  // A task for `submitCopy`. One side is on the card and the other is not.
  std::shared_ptr<Task> makeCopy(Buffer to, Buffer from, size_t bytes);

  // The copy follows every earlier task on that memory.
  void submitCopy(std::shared_ptr<Task> copy, const std::vector<Extent>& extents);

  // The task follows every earlier copy to or from that memory.
  void submit(const std::shared_ptr<WorkQueue>& queue, std::shared_ptr<Task> task,
              const std::vector<Extent>& extents);

 private:
  class CopyQueue;

  struct Use {
    Extent extent;
    std::weak_ptr<WorkQueue> queue;  // which may hold this DeviceContext
    uint64_t ticket;
  };
  using Uses = std::deque<Use>;

  std::shared_ptr<std::byte> own(std::byte* address, void (Device::*release)(std::byte*) noexcept);
  void order(const std::shared_ptr<WorkQueue>& queue, std::shared_ptr<Task> task,
             const std::vector<Extent>& extents, Uses& earlier, Uses& own);

  const std::shared_ptr<Device> card_;
  const std::shared_ptr<CopyQueue> porter_;
  const std::shared_ptr<Turnstile> turnstile_ = std::make_shared<Turnstile>();

  std::mutex mutex_;
  Uses copies_;
  Uses calls_;
};

}  // namespace collectives
