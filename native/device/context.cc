#include "device/context.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <thread>
#include <utility>

#include "device/memory.h"

namespace collectives {
namespace {

// How long an allocation that failed waits for memory that is still being released.
constexpr Duration kReleaseLimit = 100ms;

}  // namespace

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
    : device_(std::move(device)), copyQueue_(std::make_shared<CopyQueue>(device_)) {}

// Returns a pointer whose last owner has the copy queue release the memory. A framework may have
// had the same addresses before, or get them afterwards, so their history is forgotten both times.
std::shared_ptr<std::byte> DeviceContext::own(Buffer buffer, size_t bytes) {
  std::shared_ptr<std::byte> inner(buffer.address, [device = device_, buffer](std::byte* memory) {
    buffer.onDevice ? device->release(memory) : device->releaseHost(memory);
  });
  accessOrder_.forget(buffer, bytes);
  return {buffer.address, [self = shared_from_this(), inner = std::move(inner), buffer,
                           bytes](std::byte* /*memory*/) mutable {
            self->accessOrder_.forget(buffer, bytes);
            std::exchange(self, nullptr)->copyQueue_->release(std::move(inner));
          }};
}

std::shared_ptr<std::byte> DeviceContext::allocate(size_t bytes) {
  device_->deferred().raise();
  const auto attempt = [&] {
    const size_t size = std::max<size_t>(bytes, 1);
    return own({device_->allocate(size), true}, size);
  };
  try {
    return attempt();
  } catch (const Error& error) {
    if (error.code != ErrorCode::OutOfMemory) throw;
  }
  const Instant deadline = Clock::now() + kReleaseLimit;
  do {
    std::this_thread::sleep_for(1ms);
  } while (!copyQueue_->idle() && Clock::now() < deadline);
  return attempt();
}

std::shared_ptr<HostAllocation> DeviceContext::allocatePinned(size_t bytes) {
  std::shared_ptr<std::byte> memory = own({device_->allocateHost(bytes), false}, bytes);
  std::memset(memory.get(), 0, bytes);
  return HostAllocation::add(
      std::make_shared<PinnedAllocation>(*device_, std::move(memory), bytes));
}

}  // namespace collectives
