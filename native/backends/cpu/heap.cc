#include "backends/cpu/heap.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <mutex>
#include <utility>

#include "backends/cpu/free_ranges.h"
#include "core/error.h"
#include "util/sizes.h"

namespace collectives::cpu {
namespace {

// A process may have only about 65,000 mappings, so arrays that are smaller than this share one.
constexpr size_t kArenaBytes = 16 * kMiB;

// Divides the file into arenas, each with one mapping, and the arenas into allocations. An unused
// page follows each arena, so that the free ranges of two arenas never join.
class Heap {
 public:
  static Heap& instance() {
    static auto* heap = new Heap;
    return *heap;
  }

  size_t bytes() const { return end_.load(std::memory_order_relaxed); }

  // Returns the offset and the address of `bytes`, which are whole pages.
  std::pair<size_t, std::byte*> take(size_t bytes) {
    const std::lock_guard lock(mutex_);
    std::optional<size_t> offset = inArenas_.take(bytes);
    if (!offset) {
      const size_t arenaBytes = std::max(bytes, kArenaBytes);
      offset = openArena(arenaBytes);
      if (arenaBytes > bytes) inArenas_.insert({*offset + bytes, arenaBytes - bytes});
    }
    const auto& [start, mapping] = *arenaOf(*offset);
    return {*offset, mapping->data() + (*offset - start)};
  }

  void release(Range pages) {
    const std::lock_guard lock(mutex_);
    const Range joined = inArenas_.join(pages);
    const auto arena = arenaOf(pages.offset);
    if (joined.length < arena->second->bytes()) return inArenas_.insert(joined);
    arenas_.erase(arena);
    releaseInFile({joined.offset, joined.length + pageBytes()});
  }

 private:
  using Arenas = std::map<size_t, std::unique_ptr<Mapping>>;  // by offset

  Arenas::iterator arenaOf(size_t offset) { return std::prev(arenas_.upper_bound(offset)); }

  size_t openArena(size_t bytes) {
    const size_t length = bytes + pageBytes();
    std::optional<size_t> offset = inFile_.take(length);
    if (!offset) offset = end_.fetch_add(length, std::memory_order_relaxed);
    try {
      arenas_.emplace(*offset, std::make_unique<Mapping>(*ownHeap(), *offset, bytes));
    } catch (const Error&) {
      releaseInFile({*offset, length});
      throw;
    }
    return *offset;
  }

  void releaseInFile(Range range) {
    const Range joined = inFile_.join(range);
    if (joined.offset + joined.length < bytes()) return inFile_.insert(joined);
    end_.store(joined.offset, std::memory_order_relaxed);
    // A file that stays too long does no harm, since its pages have been discarded.
    [[maybe_unused]] const int status =
        ftruncate(ownHeap()->get(), static_cast<off_t>(joined.offset));
  }

  std::mutex mutex_;
  Arenas arenas_;
  FreeRanges inArenas_;
  FreeRanges inFile_;
  std::atomic<size_t> end_{0};
};

}  // namespace

const SharedFile& ownHeap() {
  static const auto* file = new SharedFile(intern(createFile()));
  return *file;
}

size_t ownHeapBytes() { return Heap::instance().bytes(); }

std::shared_ptr<HostAllocation> HeapAllocation::allocate(size_t bytes) {
  const size_t padded = roundUp(bytes, pageBytes());
  requireAvailable(padded);
  const auto [offset, address] = Heap::instance().take(padded);
  auto allocation = std::make_shared<HeapAllocation>(address, bytes, Range{offset, padded});
  commit(*ownHeap(), offset, padded);
  return add(std::move(allocation));
}

std::shared_ptr<HeapAllocation> HeapAllocation::sharing(const std::byte* address) {
  auto block = std::dynamic_pointer_cast<HeapAllocation>(containing(address));
  return block && block->shared_ ? block : nullptr;
}

// Discarded pages read as zeros, as the next allocation needs.
HeapAllocation::~HeapAllocation() {
  discard(*ownHeap(), pages_.offset, pages_.length);
  if (!shared_) madvise(data(), pages_.length, MADV_DONTNEED);
  if (!retired_) Heap::instance().release(pages_);
}

void HeapAllocation::makePrivate(std::byte* begin, std::byte* end) noexcept {
  retire();
  shared_ = false;
  const size_t first = roundUp(begin - data(), pageBytes());
  const size_t last =
      end == data() + bytes() ? pages_.length : roundDown(end - data(), pageBytes());
  if (first >= last) return;
  // NOLINTNEXTLINE(bugprone-unused-return-value): the call already has an error to report
  mmap(data() + first, last - first, PROT_READ | PROT_WRITE,
       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0);
}

}  // namespace collectives::cpu
