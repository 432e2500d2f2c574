#include "backends/cpu/backend.h"

#include <sched.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "backends/cpu/engine.h"
#include "backends/cpu/file_exchange.h"
#include "transport/wire.h"
#include "util/env_param.h"

namespace collectives {
namespace cpu {
namespace {

// Smaller arrays are copied as fast as they are shared, and each allocation takes whole pages.
constexpr size_t kMinHeapBytes = 4 * kKiB;
constexpr size_t kCopyStep = 16 * kMiB;

// Returns whether the ranks outnumber the cores that they may use between them.
bool isOversubscribed(Group& group, Waiter& waiter) {
  cpu_set_t cores;
  // It fails only on a host with more cores than the set can name.
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) std::memset(&cores, 0xff, sizeof cores);
  for (const std::string& bytes : group.allgather(Writer().put(cores).take(), waiter)) {
    const auto theirs = Reader(bytes).get<cpu_set_t>();
    CPU_OR(&cores, &cores, &theirs);
  }
  return CPU_COUNT(&cores) < group.size();
}

SharedFile createSegmentFile(int ranks, bool oversubscribed) {
  SharedFile file = createFile();
  const size_t bytes = Segment::bytesFor(ranks, oversubscribed);
  requireAvailable(bytes);
  commit(*file, 0, bytes);
  return file;
}

class CpuBackend final : public Backend {
 public:
  Threading threading() const override { return Threading::Caller; }

  void open(Group& group, Waiter& waiter) override {
    const bool oversubscribed = isOversubscribed(group, waiter);
    const SharedFile segment = broadcastFile(
        group, group.rank() == 0 ? createSegmentFile(group.size(), oversubscribed) : nullptr,
        waiter);
    auto engine = std::make_unique<Engine>(group, *segment, oversubscribed,
                                           allgatherFiles(group, ownHeap(), waiter));
    {
      const std::lock_guard lock(mutex_);
      engine_ = std::move(engine);
    }
    group.allgather("", waiter);  // so that opening succeeds on all ranks or none
  }

  bool run(const Call& call, Waiter& waiter) override { return engine_->run(call, waiter); }
  void post(Transfer& transfer) override { engine_->p2p().post(transfer); }
  bool progress(FunctionRef<bool()> interrupted, Waiter& waiter) override {
    return engine_->p2p().progress(interrupted, waiter);
  }

  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) override {
    for (size_t done = 0; done < bytes; done += kCopyStep) {
      waiter.throwIfFailed();
      std::memcpy(to.address + done, from.address + done, std::min(kCopyStep, bytes - done));
    }
  }

  std::unique_ptr<Backend> createChild() const override { return createCpuBackend(); }

  std::shared_ptr<HostAllocation> allocate(size_t bytes) const override {
    return bytes > chunkParam(kMinHeapBytes) ? HeapAllocation::allocate(bytes) : nullptr;
  }

  ByteCounts byteCounts() const override {
    const std::lock_guard lock(mutex_);
    return engine_ ? ByteCounts{engine_->reduceCopy().movedBytes(), engine_->segment().bytes()}
                   : ByteCounts{};
  }

  void wake() override {
    const std::lock_guard lock(mutex_);
    if (engine_) engine_->segment().notify();
  }

  bool abandonCalls() noexcept override {
    if (engine_) engine_->abandonCall();
    return true;
  }

  bool close() noexcept override {
    const std::lock_guard lock(mutex_);
    engine_.reset();
    return true;
  }

 private:
  mutable std::mutex mutex_;  // for threads other than the one that runs calls
  std::unique_ptr<Engine> engine_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> createCpuBackend() { return std::make_unique<cpu::CpuBackend>(); }

}  // namespace collectives
