#include "device/context.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include "device/copier.h"
#include "device/memory.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// How long an allocation that failed waits for memory that is still being released.
constexpr Duration kReleaseLimit = 100ms;

// Releases what it keeps alive.
struct ReleaseTask final : Task {
  bool run(Waiter& /*waiter*/) override {
    keepAlive.clear();
    return true;
  }
};

bool overlap(DeviceContext::Extent a, DeviceContext::Extent b) {
  return a.address < b.address + b.bytes && b.address < a.address + a.bytes;
}

}  // namespace

// Runs a card's reads, writes and releases, in order.
class DeviceContext::CopyQueue final : public WorkQueue::Owner {
 public:
  explicit CopyQueue(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  WorkQueue& queue() { return queue_; }

  struct Copy final : Task {
    Copy(CopyQueue& owner, Buffer to, Buffer from, size_t bytes)
        : owner(owner), to(to), from(from), bytes(bytes) {}

    // The queue survives a failed copy, unless the library is still working on it.
    bool run(Waiter& waiter) override {
      try {
        owner.copy(*this, waiter);
      } catch (const Error& error) {
        if (owner.copier_ && !owner.copier_->drain()) throw;
        throw Recoverable(error);
      }
      return true;
    }

    CopyQueue& owner;
    const Buffer to;
    const Buffer from;
    const size_t bytes;
  };

 private:
  void copy(const Copy& task, Waiter& waiter) {
    if (!copier_) copier_ = Copier::create(device_.get());
    const size_t chunk = chunkBytes();
    copier_->reserve(std::min(chunk, roundUp(task.bytes, 64 * kKiB)));
    device_->deferred().raise();
    for (size_t done = 0; done < task.bytes; done += chunk) {
      const size_t bytes = std::min(chunk, task.bytes - done);
      if (task.to.onDevice) {
        copier_->upload(task.to.address + done, 0, task.from + done, bytes);
      } else {
        copier_->download(task.to + done, task.from.address + done, 0, bytes);
      }
      copier_->finish(waiter);
    }
  }

  std::optional<Diagnosis> diagnose(bool /*isFinal*/) override {
    return Diagnosis{
        "A copy between host and card", "the library has not finished it. Check its logs", {}};
  }

  void abandonTask() noexcept override {
    if (copier_) copier_->drain();
  }

  bool tearDown() noexcept override {
    if (copier_ && !copier_->isIdle()) return false;
    copier_.reset();
    device_.reset();
    return true;
  }

  WorkQueue queue_{*this, Executor::Thread::Own, true};
  std::shared_ptr<Device> device_;
  std::unique_ptr<Copier> copier_;
};

std::shared_ptr<DeviceContext> DeviceContext::open(
    Key key, FunctionRef<std::shared_ptr<Device>()> openDevice) {
  struct Entry {
    std::weak_ptr<Device> device;  // which may outlive its context for a moment
    std::weak_ptr<DeviceContext> context;
  };
  static auto* mutex = new std::mutex;
  static auto* entries = new std::map<Key, Entry>;

  const std::lock_guard lock(*mutex);
  Entry& entry = (*entries)[key];
  if (auto context = entry.context.lock()) return context;
  std::shared_ptr<Device> device = entry.device.lock();
  if (!device) device = openDevice();
  auto context = std::make_shared<DeviceContext>(device);
  entry = {device, context};
  return context;
}

DeviceContext::DeviceContext(std::shared_ptr<Device> device)
    : device_(std::move(device)), copyQueue_(std::make_shared<CopyQueue>(device_)) {
  copyQueue_->queue().start(copyQueue_);
}

DeviceContext::~DeviceContext() { copyQueue_->queue().close(); }

// Returns a pointer whose last owner has the copy queue release the memory.
std::shared_ptr<std::byte> DeviceContext::own(std::byte* address,
                                              void (Device::*release)(std::byte*) noexcept) {
  std::shared_ptr<std::byte> inner(
      address, [device = device_, release](std::byte* memory) { ((*device).*release)(memory); });
  return {address,
          [self = shared_from_this(), inner = std::move(inner)](std::byte* /*memory*/) mutable {
            auto task = std::make_shared<ReleaseTask>();
            task->keepAlive.push_back(std::move(inner));
            std::exchange(self, nullptr)->copyQueue_->queue().submit(std::move(task));
          }};
}

std::shared_ptr<std::byte> DeviceContext::allocate(size_t bytes) {
  device_->deferred().raise();
  const auto attempt = [&] {
    return own(device_->allocate(std::max<size_t>(bytes, 1)), &Device::release);
  };
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code != ErrorCode::OutOfMemory) throw;
  }
  const Instant deadline = Clock::now() + kReleaseLimit;
  do {
    std::this_thread::sleep_for(1ms);
  } while (!copyQueue_->queue().idle() && Clock::now() < deadline);
  return attempt();
}

std::shared_ptr<HostAllocation> DeviceContext::allocatePinned(size_t bytes) {
  std::shared_ptr<std::byte> memory = own(device_->allocateHost(bytes), &Device::releaseHost);
  std::memset(memory.get(), 0, bytes);
  return HostAllocation::add(
      std::make_shared<PinnedAllocation>(*device_, std::move(memory), bytes));
}

std::shared_ptr<Task> DeviceContext::makeCopy(Buffer to, Buffer from, size_t bytes) {
  return std::make_shared<CopyQueue::Copy>(*copyQueue_, to, from, bytes);
}

void DeviceContext::submitCopy(std::shared_ptr<Task> copy, const std::vector<Extent>& extents) {
  submitAfter(copyQueue_->queue(), std::move(copy), extents, calls_, copies_);
}

void DeviceContext::submit(WorkQueue& queue, std::shared_ptr<Task> task,
                           const std::vector<Extent>& extents) {
  submitAfter(queue, std::move(task), extents, copies_, calls_);
}

// Submits `task` to run after those of `earlier` that overlap it, and records it in `own`.
void DeviceContext::submitAfter(WorkQueue& queue, std::shared_ptr<Task> task,
                                const std::vector<Extent>& extents, Uses& earlier, Uses& own) {
  const std::lock_guard lock(mutex_);
  const auto hasFinished = [](const Use& use) {
    const std::shared_ptr<WorkQueue> other = use.queue.lock();
    return !other || other->hasCompleted(use.sequence);
  };
  earlier.erase(std::remove_if(earlier.begin(), earlier.end(), hasFinished), earlier.end());
  while (!own.empty() && hasFinished(own.front())) own.pop_front();

  for (const Use& use : earlier) {
    const auto isShared = [&](Extent extent) { return overlap(extent, use.extent); };
    if (std::none_of(extents.begin(), extents.end(), isShared)) continue;
    if (auto other = use.queue.lock())
      task->dependencies.push_back({std::move(other), use.sequence});
  }
  const uint64_t sequence = queue.submit(std::move(task));
  for (const Extent& extent : extents) own.push_back({extent, queue.share(), sequence});
}

}  // namespace collectives
