#include "backends/cpu/segment.h"

#include <algorithm>

#include "util/env_param.h"

namespace collectives::cpu {
namespace {

constexpr size_t kPage = 4 * kKiB;
// In an eager call each rank reads all that the others post.
constexpr size_t kMaxEagerReadBytes = 128 * kKiB;
// A region has room for this many peers even in a smaller job, so that its size does not vary.
constexpr int kMinP2pPeers = 128;

size_t p2pSlotBytes(int ranks) { return 2 * sizeof(P2pSlot) * std::max(ranks, kMinP2pPeers); }

size_t regionBytes(const Geometry& geometry, int ranks) {
  const auto pages = [](size_t bytes) { return roundUp(bytes, kPage); };
  return pages(sizeof(RankRegion)) + 2 * pages(geometry.eagerBytes) + pages(p2pSlotBytes(ranks)) +
         Geometry::kSlots * (pages(geometry.slotBytes) + pages(geometry.p2pChunkBytes));
}

}  // namespace

// Slots are small enough to stay in a core's cache. Where ranks share a core, each wait costs a
// context switch, so the slots are larger and the waits fewer.
Geometry::Geometry(int ranks, bool oversubscribed)
    : eagerBytes(chunkParam(
          std::clamp(kMaxEagerReadBytes / ranks, kKiB, oversubscribed ? 16 * kKiB : 8 * kKiB))),
      slotBytes(std::max(chunkParam(ranks > 2 ? 256 * kKiB : 128 * kKiB), ranks * kCacheLine)),
      p2pChunkBytes(chunkParam(64 * kKiB)) {}

size_t Segment::bytesFor(int ranks, bool oversubscribed) {
  return kPage + ranks * regionBytes(Geometry(ranks, oversubscribed), ranks);
}

Segment::Segment(const FileDescriptor& file, int rank, int ranks, bool oversubscribed)
    : rank_(rank),
      oversubscribed_(oversubscribed),
      geometry_(ranks, oversubscribed),
      mapping_(Mapping::whole(file, bytesFor(ranks, oversubscribed))) {
  std::byte* next = mapping_->data();
  const auto carve = [&](size_t bytes) {
    return std::exchange(next, next + roundUp(bytes, kPage));
  };
  futex_ = reinterpret_cast<Futex*>(carve(sizeof(Futex)));
  for (int owner = 0; owner < ranks; ++owner) {
    if (owner != rank) peers_.push_back(owner);
    regions_.push_back(reinterpret_cast<RankRegion*>(carve(sizeof(RankRegion))));
    for (const size_t side : {0, 1}) {
      payloads_[side].push_back(regions_.back()->headers[side].payload.data());
      eager_[side].push_back(carve(geometry_.eagerBytes));
    }
    for (PeerPointers& slot : slots_) slot.push_back(carve(geometry_.slotBytes));
    for (PeerPointers& slot : p2pBuffers_) slot.push_back(carve(geometry_.p2pChunkBytes));
    p2pSlots_.push_back(carve(p2pSlotBytes(ranks)));
  }
}

}  // namespace collectives::cpu
