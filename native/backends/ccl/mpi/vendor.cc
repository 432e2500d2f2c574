#include "backends/ccl/mpi/vendor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <mutex>

#include "backends/ccl/mpi/api.h"
#include "backends/ccl/mpi/collectives.h"
#include "backends/ccl/mpi/world.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// The other ranks are in the same short broadcast, and a job on another backend has no further use
// for MPI.
constexpr Duration kProbeAfterBroadcast = 5s;

struct SharedText {
  size_t length;
  std::array<char, 4096> bytes;
};

class MpiVendor final : public Vendor {
 public:
  explicit MpiVendor(const std::string& path) : api_(path), world_(api_) {}

  Traits traits() const override {
    Traits traits;
    traits.word = DType::Uint8;
    traits.maxCount = INT_MAX;
    traits.oneThread = true;
    traits.gathersInPlace = traits.hasUneven = true;
    traits.hasDevices = false;
    traits.chunkBytes = 4 * kMiB;
    // Polling would make MPI go on writing to the arrays, and it may end the process if a peer
    // died.
    traits.afterFailure = Traits::AfterFailure::Leak;
    // MPI_Finalize waits for the slowest rank, and mpirun kills the job if a rank leaves before.
    traits.shutdownTimeout = kForever;
    return traits;
  }

  std::string version() const override { return api_.version; }

  std::unique_ptr<Collectives> connect(const ConnectInfo& info) override {
    return std::make_unique<mpi::MpiCollectives>(api_, world_, info);
  }

  void shutDown() noexcept override { world_.finish(); }

  int worldSize() {
    world_.start();
    return world_.size();
  }

  std::string share(const std::string& text, int rank, int size,
                    const std::function<void()>& pause) {
    if (text.size() > sizeof(SharedText::bytes)) {
      throw Error(ErrorCode::InvalidArgument, "At most 4 KiB can be shared through MPI");
    }
    world_.start();
    world_.requireRankAndSize(rank, size);

    // A broadcast cannot be cancelled, so its buffer is never freed if we give up on it.
    auto* shared = new SharedText{};
    shared->length = text.copy(shared->bytes.data(), text.size());
    mpi::Handle request = 0;
    api_.ibcast(shared, sizeof(SharedText), api_.of(DType::Uint8), 0, api_.abi.world, &request);
    for (int done = 0;; pause()) {
      api_.test(&request, &done, api_.abi.statusIgnore);
      if (done != 0) break;
    }
    world_.progress().probeFor(kProbeAfterBroadcast);
    const std::unique_ptr<SharedText> received(shared);
    return {received->bytes.data(), received->length};
  }

 private:
  const mpi::Api api_;
  mpi::World world_;
};

// As it loads, UCX tests its memory hooks: it grows the heap by a page and, whether or not that
// worked, shrinks it by one. V8 sometimes maps its code right behind the heap, which would then
// lose a page that is in use. The kernel needs a second free page as a gap.
void disableUcxHooksIfHeapCannotGrow() {
  const size_t page = sysconf(_SC_PAGESIZE);
  const uintptr_t end = roundUp(reinterpret_cast<uintptr_t>(sbrk(0)), page);
  for (const uintptr_t address : {end, end + page}) {
    unsigned char resident = 0;
    const bool mapped = mincore(reinterpret_cast<void*>(address), page, &resident) == 0;
    if (mapped) setenv("UCX_MEM_EVENTS", "no", 1);
  }
}

std::mutex loading;
std::atomic<MpiVendor*> loaded{nullptr};

MpiVendor& loadedVendor() {
  if (loaded == nullptr) throw Error(ErrorCode::Unavailable, "No MPI library has been loaded");
  return *loaded;
}

}  // namespace

Vendor& loadMpi(const std::vector<std::string>& libraries) {
  const std::lock_guard<std::mutex> lock(loading);
  if (loaded == nullptr) {
    if (libraries.size() != 1) throw Error(ErrorCode::Unavailable, "MPI takes exactly one library");
    disableUcxHooksIfHeapCannotGrow();
    loaded = new MpiVendor(libraries.front());
  }
  return *loaded;
}

int mpiWorldSize() { return loadedVendor().worldSize(); }

std::string shareThroughMpi(const std::string& fromRankZero, int rank, int size,
                            const std::function<void()>& pause) {
  return loadedVendor().share(fromRankZero, rank, size, pause);
}

}  // namespace collectives
