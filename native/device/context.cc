#include "device/context.h"

#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include "device/copier.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// How long an allocation that failed waits for memory that is on its way back.
constexpr Duration kReleaseLimit = 100ms;

// Gives back what it keeps alive.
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

// The queue of a card's reads, writes and releases.
class DeviceContext::CopyQueue final : public WorkQueue {
 public:
  explicit CopyQueue(std::shared_ptr<Device> card)
      : WorkQueue(Executor::Thread::Own, true), card_(std::move(card)) {}

  struct Copy final : Task {
    Copy(CopyQueue& porter, Buffer to, Buffer from, size_t bytes)
        : porter(porter), to(to), from(from), bytes(bytes) {}

    bool run(Waiter& waiter) override {
      try {
        porter.copy(*this, waiter);
      } catch (const Error& error) {
        if (porter.copier_ && !porter.copier_->drain()) throw;
        throw Recoverable(error);
      }
      return true;
    }

    CopyQueue& porter;
    const Buffer to;
    const Buffer from;
    const size_t bytes;
  };

 private:
  void copy(const Copy& task, Waiter& waiter) {
    if (!copier_) copier_ = std::make_unique<StagedCopier>(*card_, false);
    const size_t chunk = chunkBytes();
    copier_->reserve(std::min(chunk, roundUp(task.bytes, 64 * kKiB)));
    card_->deferred().raise();
    for (size_t done = 0; done < task.bytes; done += chunk) {
      const size_t bytes = std::min(chunk, task.bytes - done);
      if (task.to.onDevice) {
        copier_->load(task.to.address + done, 0, task.from + done, bytes);
      } else {
        copier_->unload(task.to + done, task.from.address + done, 0, bytes);
      }
      copier_->finish(waiter);
    }
  }

  std::optional<Diagnosis> diagnose(bool /*isFinal*/) override {
    return Diagnosis{
        "A copy between host and card", "the library has not finished it. Check its logs", {}};
  }

  void abandonCall() noexcept override {
    if (copier_) copier_->drain();
  }

  bool tearDown() noexcept override {
    if (copier_ && !copier_->isIdle()) return false;
    copier_.reset();
    card_.reset();
    return true;
  }

  std::shared_ptr<Device> card_;
  std::unique_ptr<StagedCopier> copier_;
};

std::shared_ptr<DeviceContext> DeviceContext::open(Vendor& vendor, int number) {
  struct Entry {
    std::weak_ptr<Device> card;  // which may outlive its DeviceContext for a moment
    std::weak_ptr<DeviceContext> device;
  };
  static auto* mutex = new std::mutex;
  static auto* entries = new std::map<std::pair<Vendor*, int>, Entry>;

  const std::lock_guard lock(*mutex);
  Entry& entry = (*entries)[{&vendor, number}];
  if (auto device = entry.device.lock()) return device;
  std::shared_ptr<Device> card = entry.card.lock();
  if (!card) card = vendor.openDevice(number);
  auto device = std::make_shared<DeviceContext>(card);
  entry = {card, device};
  return device;
}

DeviceContext::DeviceContext(std::shared_ptr<Device> card)
    : card_(std::move(card)), porter_(std::make_shared<CopyQueue>(card_)) {
  porter_->start();
}

DeviceContext::~DeviceContext() { porter_->close(); }

std::shared_ptr<std::byte> DeviceContext::own(std::byte* address,
                                              void (Device::*release)(std::byte*) noexcept) {
  std::shared_ptr<std::byte> inner(
      address, [card = card_, release](std::byte* memory) { ((*card).*release)(memory); });
  return {address,
          [self = shared_from_this(), inner = std::move(inner)](std::byte* /*memory*/) mutable {
            auto task = std::make_shared<ReleaseTask>();
            task->keepAlive.push_back(std::move(inner));
            std::exchange(self, nullptr)->porter_->submit(std::move(task));
          }};
}

std::shared_ptr<std::byte> DeviceContext::allocate(size_t bytes) {
  card_->deferred().raise();
  const auto attempt = [&] {
    return own(card_->allocate(std::max<size_t>(bytes, 1)), &Device::release);
  };
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code != ErrorCode::OutOfMemory) throw;
  }
  const Instant deadline = Clock::now() + kReleaseLimit;
  do {
    std::this_thread::sleep_for(1ms);
  } while (!porter_->idle() && Clock::now() < deadline);
  return attempt();
}

std::shared_ptr<HostAllocation> DeviceContext::allocatePinned(size_t bytes) {
  std::shared_ptr<std::byte> memory = own(card_->allocateHost(bytes), &Device::releaseHost);
  std::memset(memory.get(), 0, bytes);
  return HostAllocation::add(std::make_shared<PinnedAllocation>(*card_, std::move(memory), bytes));
}

std::shared_ptr<Task> DeviceContext::makeCopy(Buffer to, Buffer from, size_t bytes) {
  return std::make_shared<CopyQueue::Copy>(*porter_, to, from, bytes);
}

void DeviceContext::submitCopy(std::shared_ptr<Task> copy, const std::vector<Extent>& extents) {
  order(porter_, std::move(copy), extents, calls_, copies_);
}

void DeviceContext::submit(const std::shared_ptr<WorkQueue>& queue, std::shared_ptr<Task> task,
                           const std::vector<Extent>& extents) {
  order(queue, std::move(task), extents, copies_, calls_);
}

void DeviceContext::order(const std::shared_ptr<WorkQueue>& queue, std::shared_ptr<Task> task,
                          const std::vector<Extent>& extents, Uses& earlier, Uses& own) {
  const std::lock_guard lock(mutex_);
  const auto isOver = [](const Use& use) {
    const std::shared_ptr<WorkQueue> its = use.queue.lock();
    return !its || its->settled(use.ticket);
  };
  earlier.erase(std::remove_if(earlier.begin(), earlier.end(), isOver), earlier.end());
  while (!own.empty() && isOver(own.front())) own.pop_front();

  for (const Use& use : earlier) {
    const auto isShared = [&](Extent extent) { return overlap(extent, use.extent); };
    if (std::none_of(extents.begin(), extents.end(), isShared)) continue;
    if (auto its = use.queue.lock()) task->after.push_back({std::move(its), use.ticket});
  }
  const uint64_t number = queue->submit(std::move(task));
  for (const Extent& extent : extents) own.push_back({extent, queue, number});
}

}  // namespace collectives
