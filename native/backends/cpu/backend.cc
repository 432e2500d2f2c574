#include "backends/cpu/backend.h"

#include <sched.h>

#include <cstring>
#include <mutex>
#include <utility>

#include "backends/cpu/engine.h"
#include "transport/wire.h"
#include "util/env_param.h"

namespace collectives {
namespace cpu {
namespace {

// Smaller arrays are copied as fast as they are shared, and each block costs a mapping.
constexpr size_t kSmallestBlock = 4 * kKiB;
constexpr size_t kCopyStep = 16 * kMiB;

// Whether the ranks, between them, may use fewer cores than they are.
bool isCrowded(Group& group, Waiter& waiter) {
  cpu_set_t cores;
  // It fails only on a host with more cores than the set can name.
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) std::memset(&cores, 0xff, sizeof cores);
  for (const std::string& bytes : group.exchange(Writer().put(cores).take(), waiter)) {
    const auto theirs = Reader(bytes).get<cpu_set_t>();
    CPU_OR(&cores, &cores, &theirs);
  }
  return CPU_COUNT(&cores) < group.size();
}

SharedFile receiveFile(Group& group, int from, Waiter& waiter) {
  SharedFile file = group.receive(from, Letter::Kind::File, waiter).file;
  if (file) return file;
  throw Error(ErrorCode::OutOfMemory,
              "The shared memory of " + describeRanks({from}) +
                  " did not arrive. Raise the limit on open files (ulimit -n)");
}

class CpuBackend final : public Backend {
 public:
  Runs runs() const override { return Runs::OnCaller; }

  void open(Group& group, Waiter& waiter) override {
    const bool crowded = isCrowded(group, waiter);
    const SharedFile board = group.rank() == 0 ? createFile() : receiveFile(group, 0, waiter);
    if (group.rank() == 0) {
      const size_t bytes = Board::bytesFor(group.size(), crowded);
      requireAvailable(bytes);
      commit(*board, 0, bytes);
      group.sendToAll({Letter::Kind::File, "", board});
    }
    group.sendToAll({Letter::Kind::File, "", ownHeap()});
    std::vector<PeerHeap> heaps(group.size());
    for (const int peer : group.peers())
      heaps[peer] = PeerHeap(intern(receiveFile(group, peer, waiter)));

    auto engine = std::make_unique<Engine>(group, *board, crowded, std::move(heaps));
    {
      const std::lock_guard lock(mutex_);
      engine_ = std::move(engine);
    }
    group.exchange("", waiter);  // so that opening succeeds on all ranks or none
  }

  bool run(const Call& call, Waiter& waiter) override { return engine_->run(call, waiter); }
  bool run(Batch& batch, Waiter& waiter) override { return engine_->run(batch, waiter); }

  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) override {
    for (size_t done = 0; done < bytes; done += kCopyStep) {
      waiter.check();
      std::memcpy(to.address + done, from.address + done, std::min(kCopyStep, bytes - done));
    }
  }

  std::unique_ptr<Backend> spawn() const override { return createCpuBackend(); }

  std::shared_ptr<HostBlock> allocate(size_t bytes) const override {
    return bytes > shrinkable(kSmallestBlock) ? HeapBlock::allocate(bytes) : nullptr;
  }

  Traffic traffic() const override {
    const std::lock_guard lock(mutex_);
    return engine_ ? Traffic{engine_->mover().movedBytes(), engine_->board().bytes()} : Traffic{};
  }

  void wake() override {
    const std::lock_guard lock(mutex_);
    if (engine_) engine_->board().ring();
  }

  void withdraw() noexcept override {
    if (engine_) engine_->withdraw();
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
