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

size_t chunkBytes() { return shrinkable(4 * kMiB); }

Ferry::Ferry(Card& card, bool hostIsCard)
    : card_(card),
      hostIsCard_(hostIsCard),
      worthLookingUp_(shrinkable(16 * kKiB)),
      pinned_(card, Scratch::Place::Host),
      stream_(card.openStream()) {}

void Ferry::reserve(size_t bytes) {
  if (!hostIsCard_) pinned_.reserve(bytes);
}

void Ferry::load(std::byte* buffer, size_t at, Buffer from, size_t bytes) {
  if (copyAsItLies(Direction::Upload, from, buffer + at, bytes)) return;
  std::memcpy(pinned_.data() + at, from.address, bytes);
  extend(Direction::Upload, buffer, at, bytes);
}

void Ferry::unload(Buffer to, const std::byte* buffer, size_t at, size_t bytes) {
  auto* source = const_cast<std::byte*>(buffer);
  if (copyAsItLies(Direction::Download, to, source + at, bytes)) return;
  deliveries_.push_back({to.address, at, bytes});
  extend(Direction::Download, source, at, bytes);
}

bool Ferry::copyAsItLies(Direction direction, Buffer array, std::byte* onCard, size_t bytes) {
  array.onCard |= hostIsCard_;
  const bool reachable = array.onCard || bytes == 0 ||
                         (bytes >= worthLookingUp_ && PinnedBlock::pins(card_, array.address));
  if (reachable) copy(direction, array, onCard, bytes);
  return reachable;
}

void Ferry::extend(Direction direction, std::byte* buffer, size_t at, size_t bytes) {
  if (at - (stretch_.offset + stretch_.length) >= kSmallestGap) depart();
  if (stretch_.length == 0) stretch_.offset = at;
  stretch_.length = at + bytes - stretch_.offset;
  direction_ = direction;
  buffer_ = buffer;
}

void Ferry::depart() {
  const Range stretch = std::exchange(stretch_, {});
  copy(direction_, {pinned_.data() + stretch.offset, false}, buffer_ + stretch.offset,
       stretch.length);
}

void Ferry::copy(Direction direction, Buffer array, std::byte* onCard, size_t bytes) {
  if (bytes == 0) return;
  const bool loading = direction == Direction::Upload;
  backlog_.add(bytes);
  stream_->copy(array.onCard ? Direction::WithinCard : direction, loading ? onCard : array.address,
                loading ? array.address : onCard, bytes);
}

void Ferry::finish(Waiter& waiter) {
  depart();
  backlog_.await([this] { return stream_->poll(); }, waiter);
  if (deliveries_.empty()) return;
  const auto lock = waiter.lockArrays();
  for (const Delivery& each : std::exchange(deliveries_, {})) {
    std::memcpy(each.to, pinned_.data() + each.at, each.bytes);
  }
}

bool Ferry::drain() noexcept {
  stretch_ = {};
  deliveries_.clear();
  return waitUntil([this] { return hasEnded(); }, kDrainLimit, 0s);
}

bool Ferry::hasEnded() noexcept {
  return backlog_.hasEnded([this] { return stream_->poll(); });
}

}  // namespace collectives
