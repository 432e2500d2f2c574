#include "backends/cpu/heap.h"

#include <sys/mman.h>

#include <utility>

#include "core/error.h"
#include "util/sizes.h"

namespace collectives::cpu {
namespace {

// A window is large, so that a model's arrays share a few. It costs address space only.
constexpr size_t kWindowUnit = 256 * kMiB;
constexpr size_t kMaxWindows = 128;

}  // namespace

const SharedFile& ownHeap() {
  static const auto* file = new SharedFile(intern(createFile()));
  return *file;
}

std::shared_ptr<HostAllocation> HeapAllocation::allocate(size_t bytes) {
  static std::atomic<uint64_t> end{0};
  const size_t padded = roundUp(bytes, pageBytes());
  requireAvailable(padded);
  const uint64_t offset = end.fetch_add(padded, std::memory_order_acq_rel);
  std::unique_ptr<Mapping> mapping;
  try {
    mapping = std::make_unique<Mapping>(*ownHeap(), offset, padded);
    commit(*ownHeap(), offset, padded);
  } catch (const Error&) {
    // The offset is given back if no later one was taken. No peer knows of it, and under a limit on
    // file sizes a smaller allocation may need it.
    uint64_t ours = offset + padded;
    end.compare_exchange_strong(ours, offset, std::memory_order_acq_rel);
    throw;
  }
  return add(std::make_shared<HeapAllocation>(std::move(mapping), offset, bytes));
}

std::shared_ptr<HeapAllocation> HeapAllocation::sharing(const std::byte* address) {
  auto block = std::dynamic_pointer_cast<HeapAllocation>(containing(address));
  return block && block->shared_ ? block : nullptr;
}

HeapAllocation::HeapAllocation(std::unique_ptr<Mapping> mapping, uint64_t offset, size_t bytes)
    : HostAllocation(mapping->data(), bytes), mapping_(std::move(mapping)), offset_(offset) {}

HeapAllocation::~HeapAllocation() { discard(*ownHeap(), offset_, mapping_->bytes()); }

void HeapAllocation::makePrivate(std::byte* begin, std::byte* end) noexcept {
  shared_ = false;
  const size_t first = roundUp(begin - data(), pageBytes());
  const size_t last =
      end == data() + bytes() ? mapping_->bytes() : roundDown(end - data(), pageBytes());
  if (first >= last) return;
  // NOLINTNEXTLINE(bugprone-unused-return-value): the call already has an error to report
  mmap(data() + first, last - first, PROT_READ | PROT_WRITE,
       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
}

std::byte* PeerHeap::map(uint64_t offset, size_t bytes) {
  const uint64_t begin = roundDown(offset, kWindowUnit);
  const uint64_t end = roundUp(offset + bytes, kWindowUnit);
  std::unique_ptr<Mapping>& window = windows_[{begin, end}];
  if (!window) window = std::make_unique<Mapping>(*file_, begin, end - begin);
  return window->data() + (offset - begin);
}

void PeerHeap::trim() {
  if (windows_.size() > kMaxWindows) windows_.clear();
}

}  // namespace collectives::cpu
