#include "device/copier.h"

#include <cstring>
#include <utility>
#include <vector>

#include "device/memory.h"
#include "device/pending_work.h"
#include "util/clock.h"
#include "util/env_param.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// A gap between two arrays is only their padding if it is smaller than this, and no direct copy
// lies in it.
constexpr size_t kSmallestGap = kCacheLine;

// With no device, every copy is made at once.
class HostCopier final : public Copier {
 public:
  void reserve(size_t /*bytes*/) override {}

  void upload(std::byte* buffer, size_t offset, Buffer from, size_t bytes) override {
    if (bytes > 0) std::memmove(buffer + offset, from.address, bytes);
  }

  void download(Buffer to, const std::byte* buffer, size_t offset, size_t bytes) override {
    if (bytes > 0) std::memmove(to.address, buffer + offset, bytes);
  }

  void flush() override {}
  void finish(Waiter& waiter) override { waiter.throwIfFailed(); }
  bool poll() override { return true; }
  bool cancel() noexcept override { return true; }
};

// Arrays on the card and pinned arrays are copied directly. Ordinary host arrays pass through a
// pinned buffer, at the same offsets as on the card, and neighbours there are merged into one copy.
class StagedCopier final : public Copier {
 public:
  explicit StagedCopier(Device& device)
      : device_(device),
        minDirectBytes_(minPinnedBytes()),
        pinned_(&device, Scratch::Place::OnHost),
        stream_(device.openStream()) {}

  void reserve(size_t bytes) override { pinned_.reserve(bytes); }

  void upload(std::byte* buffer, size_t offset, Buffer from, size_t bytes) override {
    if (isDirect(from, bytes)) {
      flush();
      return enqueue(Direction::Upload, from, buffer + offset, bytes);
    }
    std::memcpy(pinned_.data() + offset, from.address, bytes);
    merge(Direction::Upload, buffer, offset, bytes);
  }

  void download(Buffer to, const std::byte* buffer, size_t offset, size_t bytes) override {
    auto* source = const_cast<std::byte*>(buffer);
    if (isDirect(to, bytes)) return enqueue(Direction::Download, to, source + offset, bytes);
    copiesOut_.push_back({to.address, offset, bytes});
    merge(Direction::Download, source, offset, bytes);
  }

  void flush() override {
    const Range range = std::exchange(merged_, {});
    enqueue(direction_, {pinned_.data() + range.offset, false}, buffer_ + range.offset,
            range.length);
  }

  bool poll() override {
    return pendingWork_.test([this] { return stream_->poll(); });
  }

  void finish(Waiter& waiter) override {
    flush();
    pendingWork_.await([this] { return stream_->poll(); }, waiter);
    if (copiesOut_.empty()) return;
    const auto lock = waiter.lockArrays();
    for (const CopyOut& copy : std::exchange(copiesOut_, {})) {
      std::memcpy(copy.to, pinned_.data() + copy.offset, copy.bytes);
    }
  }

  bool cancel() noexcept override {
    merged_ = {};
    copiesOut_.clear();
    return pendingWork_.isIdle([this] { return stream_->poll(); });
  }

 private:
  // The last step of a download, from the pinned buffer to an ordinary array.
  struct CopyOut {
    std::byte* to;
    size_t offset;
    size_t bytes;
  };

  bool isDirect(Buffer array, size_t bytes) const {
    return array.onDevice || bytes == 0 ||
           (bytes >= minDirectBytes_ && PinnedAllocation::pins(device_, array.address));
  }

  void merge(Direction direction, std::byte* buffer, size_t offset, size_t bytes) {
    if (buffer != buffer_ || offset - (merged_.offset + merged_.length) >= kSmallestGap) flush();
    if (merged_.length == 0) merged_.offset = offset;
    merged_.length = offset + bytes - merged_.offset;
    direction_ = direction;
    buffer_ = buffer;
  }

  void enqueue(Direction direction, Buffer array, std::byte* onDevice, size_t bytes) {
    if (bytes == 0) return;
    const bool uploading = direction == Direction::Upload;
    pendingWork_.add(bytes);
    stream_->copy(array.onDevice ? Direction::WithinDevice : direction,
                  uploading ? onDevice : array.address, uploading ? array.address : onDevice,
                  bytes);
  }

  Device& device_;
  const size_t minDirectBytes_;
  Scratch pinned_;
  const std::unique_ptr<Stream> stream_;
  PendingWork pendingWork_;
  std::vector<CopyOut> copiesOut_;

  // The merged copy that has yet to start.
  Direction direction_ = Direction::Upload;
  std::byte* buffer_ = nullptr;
  Range merged_{};
};

}  // namespace

size_t chunkBytes() { return chunkParam(kCardChunkBytes); }

size_t minPinnedBytes() { return chunkParam(16 * kKiB); }

std::unique_ptr<Copier> Copier::create(Device* device) {
  if (device == nullptr) return std::make_unique<HostCopier>();
  return std::make_unique<StagedCopier>(*device);
}

}  // namespace collectives
