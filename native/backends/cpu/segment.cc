#include "backends/cpu/segment.h"

#include <algorithm>

#include "util/env_param.h"

namespace collectives::cpu {
namespace {

constexpr size_t kPage = 4 * kKiB;
// In an eager call each rank reads all that the others post.
constexpr size_t kMostEagerReading = 128 * kKiB;
// Room for this many peers whatever the job's size, so that up to here all seats are alike.
constexpr int kUsualMostRanks = 128;

size_t portBytes(int ranks) { return 2 * sizeof(Port) * std::max(ranks, kUsualMostRanks); }

size_t seatBytes(const Geometry& geometry, int ranks) {
  const auto pages = [](size_t bytes) { return roundUp(bytes, kPage); };
  return pages(sizeof(Seat)) + 2 * pages(geometry.eagerBytes) + pages(portBytes(ranks)) +
         Geometry::kSlots * (pages(geometry.slotBytes) + pages(geometry.mailBytes));
}

}  // namespace

// Slots are small enough to stay in a core's cache. Where ranks take turns on a core, each wait
// costs a context switch, which fewer and larger steps save.
Geometry::Geometry(int ranks, bool crowded)
    : eagerBytes(
          shrinkable(std::clamp(kMostEagerReading / ranks, kKiB, crowded ? 16 * kKiB : 8 * kKiB))),
      slotBytes(std::max(shrinkable(ranks > 2 ? 256 * kKiB : 128 * kKiB), ranks * kCacheLine)),
      mailBytes(shrinkable(64 * kKiB)) {}

size_t Board::bytesFor(int ranks, bool crowded) {
  return kPage + ranks * seatBytes(Geometry(ranks, crowded), ranks);
}

Board::Board(const Descriptor& file, int rank, int ranks, bool crowded)
    : rank_(rank),
      crowded_(crowded),
      geometry_(ranks, crowded),
      mapping_(Mapping::whole(file, bytesFor(ranks, crowded))) {
  std::byte* next = mapping_->data();
  const auto carve = [&](size_t bytes) {
    return std::exchange(next, next + roundUp(bytes, kPage));
  };
  bell_ = reinterpret_cast<Doorbell*>(carve(sizeof(Doorbell)));
  for (int owner = 0; owner < ranks; ++owner) {
    if (owner != rank) peers_.push_back(owner);
    seats_.push_back(reinterpret_cast<Seat*>(carve(sizeof(Seat))));
    for (const size_t side : {0, 1}) {
      payloads_[side].push_back(seats_.back()->notices[side].payload.data());
      eager_[side].push_back(carve(geometry_.eagerBytes));
    }
    for (Shelves& slot : slots_) slot.push_back(carve(geometry_.slotBytes));
    for (Shelves& slot : mail_) slot.push_back(carve(geometry_.mailBytes));
    ports_.push_back(carve(portBytes(ranks)));
  }
}

}  // namespace collectives::cpu
