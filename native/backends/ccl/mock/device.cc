#include "backends/ccl/mock/device.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "core/error.h"

namespace collectives {
namespace {

// A huge value in every dtype, so memory that was never written spoils any result that reads it.
constexpr int kJunk = 0x7b;
// Only the start of a block is filled, so that a large one stays unbacked until it is used.
constexpr size_t kJunkBytes = 64 << 10;
constexpr size_t kAlignment = 128;

// The spare byte keeps the end of one allocation from being the start of another.
size_t reservationFor(size_t bytes) { return bytes + 1; }

Error misuse(const SimulatedDevice& device, size_t bytes, const char* problem) {
  return {ErrorCode::Backend,
          device.name() + " was given a range of " + std::to_string(bytes) + " bytes " + problem};
}

void requireHost(const SimulatedDevice& device, const std::byte* address, size_t bytes) {
  if (!device.holdsHost(address, bytes)) throw misuse(device, bytes, "outside pinned host memory");
}

// A copy's two sides, checked, as the simulator sees them.
std::pair<std::byte*, const std::byte*> resolve(const SimulatedDevice& device, Direction direction,
                                                std::byte* to, const std::byte* from,
                                                size_t bytes) {
  if (direction == Direction::Upload) requireHost(device, from, bytes);
  if (direction == Direction::Download) requireHost(device, to, bytes);
  return {direction == Direction::Download ? to : device.translate(to, bytes),
          direction == Direction::Upload ? from : device.translate(from, bytes)};
}

class LazyStream : public Stream {
 public:
  explicit LazyStream(const SimulatedDevice& device) : device_(device) {}

  void copy(Direction direction, std::byte* to, const std::byte* from, size_t bytes) override {
    resolve(device_, direction, to, from, bytes);
    queued_.push_back({direction, to, from, bytes});
  }

  bool poll() override {
    for (const Copy& copy : std::exchange(queued_, {})) {
      device_.copyNow(copy.direction, copy.to, copy.from, copy.bytes);
    }
    return true;
  }

 private:
  struct Copy {
    Direction direction;
    std::byte* to;
    const std::byte* from;
    size_t bytes;
  };

  const SimulatedDevice& device_;
  std::vector<Copy> queued_;
};

}  // namespace

void SimulatedDevice::Free::operator()(std::byte* bytes) const { std::free(bytes); }

void SimulatedDevice::Allocations::add(std::byte* address, size_t bytes, Storage storage) {
  blocks.emplace(address, Block{bytes, std::move(storage)});
  usage.allocations = blocks.size();
  usage.bytes += bytes;
  usage.peakBytes = std::max(usage.peakBytes, usage.bytes);
}

size_t SimulatedDevice::Allocations::remove(std::byte* address) {
  const auto found = blocks.find(address);
  if (found == blocks.end()) return 0;
  const size_t bytes = found->second.bytes;
  blocks.erase(found);
  usage.allocations = blocks.size();
  usage.bytes -= bytes;
  return bytes;
}

std::byte* SimulatedDevice::Allocations::find(const std::byte* address, size_t bytes) const {
  auto found = blocks.upper_bound(address);
  if (found == blocks.begin()) return nullptr;
  const auto& [start, block] = *--found;
  const size_t offset = reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start);
  if (offset > block.bytes || bytes > block.bytes - offset) return nullptr;
  return (block.storage ? block.storage.get() : start) + offset;
}

SimulatedDevice::SimulatedDevice(std::string name, size_t capacity)
    : name_(std::move(name)), capacity_(capacity) {}

SimulatedDevice::~SimulatedDevice() {
  for (const auto& [address, block] : device_.blocks) munmap(address, reservationFor(block.bytes));
}

SimulatedDevice::Storage SimulatedDevice::freshStorage(size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, bytes) != 0) {
    throw Error(ErrorCode::OutOfMemory,
                "The host has no room for " + std::to_string(bytes) + " more bytes");
  }
  std::memset(memory, kJunk, std::min(bytes, kJunkBytes));
  return Storage(static_cast<std::byte*>(memory));
}

std::byte* SimulatedDevice::allocate(size_t bytes) {
  if (bytes == 0) throw misuse(*this, bytes, "to allocate");
  const std::lock_guard lock(mutex_);
  const size_t room = capacity_ - device_.usage.bytes;
  if (bytes > room) {
    throw Error(ErrorCode::OutOfMemory, name_ + " has " + std::to_string(room) +
                                            " bytes free, and " + std::to_string(bytes) +
                                            " were asked for. Free some of its arrays");
  }
  Storage storage = freshStorage(bytes);
  void* address = mmap(nullptr, reservationFor(bytes), PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (address == MAP_FAILED) throw Error(ErrorCode::OutOfMemory, name_ + " has no addresses left");
  device_.add(static_cast<std::byte*>(address), bytes, std::move(storage));
  return static_cast<std::byte*>(address);
}

void SimulatedDevice::release(std::byte* address) noexcept {
  const std::lock_guard lock(mutex_);
  if (const size_t bytes = device_.remove(address)) munmap(address, reservationFor(bytes));
}

std::byte* SimulatedDevice::allocateHost(size_t bytes) {
  if (bytes == 0) throw misuse(*this, bytes, "to allocate");
  Storage storage = freshStorage(bytes);
  std::byte* address = storage.get();
  const std::lock_guard lock(mutex_);
  host_.add(address, bytes, std::move(storage));
  return address;
}

void SimulatedDevice::registerHost(std::byte* address, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes == 0 || host_.find(address, 1)) throw misuse(*this, bytes, "that it cannot pin");
  host_.add(address, bytes, nullptr);
}

void SimulatedDevice::releaseHost(std::byte* address) noexcept {
  const std::lock_guard lock(mutex_);
  host_.remove(address);
}

std::unique_ptr<Stream> SimulatedDevice::openStream() {
  return std::make_unique<LazyStream>(*this);
}

std::byte* SimulatedDevice::translate(const std::byte* address, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  if (std::byte* view = device_.find(address, bytes)) return view;
  throw misuse(*this, bytes, "that is not inside one of its live allocations");
}

void SimulatedDevice::copyNow(Direction direction, std::byte* to, const std::byte* from,
                              size_t bytes) const {
  const auto [target, source] = resolve(*this, direction, to, from, bytes);
  std::memmove(target, source, bytes);
}

bool SimulatedDevice::holds(const std::byte* address, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  return device_.find(address, bytes) != nullptr;
}

bool SimulatedDevice::holdsHost(const std::byte* address, size_t bytes) const {
  const std::lock_guard lock(mutex_);
  return host_.find(address, bytes) != nullptr;
}

SimulatedDevice::Usage SimulatedDevice::usage() const {
  const std::lock_guard lock(mutex_);
  return device_.usage;
}

SimulatedDevice::Usage SimulatedDevice::hostUsage() const {
  const std::lock_guard lock(mutex_);
  return host_.usage;
}

}  // namespace collectives
