#include "device/copier.h"

#include <cstring>
#include <utility>

#include "util/env_param.h"
#include "util/sizes.h"
#include "util/wait_until.h"

namespace collectives {
namespace {

// A smaller gap between two arrays is only their padding.
constexpr size_t kSmallestGap = sizeof(uint64_t);
constexpr Duration kDrainLimit = 100ms;

}  // namespace

size_t chunkBytes() { return chunkParam(4 * kMiB); }

StagedCopier::StagedCopier(Device& device, bool hostIsCard)
    : device_(device),
      hostIsCard_(hostIsCard),
      worthLookingUp_(chunkParam(16 * kKiB)),
      pinned_(device, Scratch::Place::OnHost),
      stream_(device.openStream()) {}

void StagedCopier::reserve(size_t bytes) {
  if (!hostIsCard_) pinned_.reserve(bytes);
}

void StagedCopier::load(std::byte* buffer, size_t at, Buffer from, size_t bytes) {
  if (copyAsItLies(Direction::Upload, from, buffer + at, bytes)) return;
  std::memcpy(pinned_.data() + at, from.address, bytes);
  extend(Direction::Upload, buffer, at, bytes);
}

void StagedCopier::unload(Buffer to, const std::byte* buffer, size_t at, size_t bytes) {
  auto* source = const_cast<std::byte*>(buffer);
  if (copyAsItLies(Direction::Download, to, source + at, bytes)) return;
  deliveries_.push_back({to.address, at, bytes});
  extend(Direction::Download, source, at, bytes);
}

bool StagedCopier::copyAsItLies(Direction direction, Buffer array, std::byte* onDevice,
                                size_t bytes) {
  array.onDevice |= hostIsCard_;
  const bool reachable =
      array.onDevice || bytes == 0 ||
      (bytes >= worthLookingUp_ && PinnedAllocation::pins(device_, array.address));
  if (reachable) copy(direction, array, onDevice, bytes);
  return reachable;
}

void StagedCopier::extend(Direction direction, std::byte* buffer, size_t at, size_t bytes) {
  if (at - (stretch_.offset + stretch_.length) >= kSmallestGap) depart();
  if (stretch_.length == 0) stretch_.offset = at;
  stretch_.length = at + bytes - stretch_.offset;
  direction_ = direction;
  buffer_ = buffer;
}

void StagedCopier::depart() {
  const Range stretch = std::exchange(stretch_, {});
  copy(direction_, {pinned_.data() + stretch.offset, false}, buffer_ + stretch.offset,
       stretch.length);
}

void StagedCopier::copy(Direction direction, Buffer array, std::byte* onDevice, size_t bytes) {
  if (bytes == 0) return;
  const bool loading = direction == Direction::Upload;
  pendingWork_.add(bytes);
  stream_->copy(array.onDevice ? Direction::WithinDevice : direction,
                loading ? onDevice : array.address, loading ? array.address : onDevice, bytes);
}

void StagedCopier::finish(Waiter& waiter) {
  depart();
  pendingWork_.await([this] { return stream_->poll(); }, waiter);
  if (deliveries_.empty()) return;
  const auto lock = waiter.lockArrays();
  for (const Delivery& each : std::exchange(deliveries_, {})) {
    std::memcpy(each.to, pinned_.data() + each.at, each.bytes);
  }
}

bool StagedCopier::drain() noexcept {
  stretch_ = {};
  deliveries_.clear();
  return waitUntil([this] { return isIdle(); }, kDrainLimit, 0s);
}

bool StagedCopier::isIdle() noexcept {
  return pendingWork_.isIdle([this] { return stream_->poll(); });
}

}  // namespace collectives
