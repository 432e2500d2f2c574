#include "backends/ccl/mpi/progress.h"

#include <algorithm>

namespace collectives::mpi {
namespace {

// This is the least time between probes. An idle executor polls about half as often.
constexpr Duration kProbeInterval = 5ms;

// A probe makes progress only if it finds nothing. This is the largest tag that every MPI allows.
constexpr int kUnusedTag = 32767;

}  // namespace

// Other code may finalise MPI, on another thread. That begins by deleting the attributes of
// MPI_COMM_SELF, which is how the standard lets a library know.
Progress::Progress(const Api& api, int rank) : api_(api), rank_(rank) {
  const auto copyNothing = [](Handle, int, void*, void*, void*, int* copied) {
    return *copied = 0;
  };
  const auto onFinalize = [](Handle, int, void* progress, void*) {
    static_cast<Progress*>(progress)->stop();
    return 0;
  };
  int key = 0;
  api_.commCreateKeyval.attempt(copyNothing, onFinalize, &key, nullptr);
  api_.commSetAttr.attempt(api_.abi.self, key, this);
}

void Progress::probeFor(Duration duration) {
  until_ = std::max(until_, Clock::now() + duration);
  if (isRunning_ || !api_.abi.allowsIdleProbes) return;
  executor_->start([this] {
    // `probeFor` may be called between the last poll and the end of the wait.
    while (!poll()) executor_->block({[this] { return poll(); }, 0s, true});
    isRunning_ = false;
  });
  isRunning_ = true;
}

std::shared_ptr<void> Progress::probeWhileHeld() {
  probeFor(kForever);
  return holds_;
}

void Progress::stop() {
  const std::lock_guard lock(mutex_);
  isStopped_ = true;
}

// Returns whether it is time to end.
bool Progress::poll() {
  const Instant now = Clock::now();
  if (now < nextProbe_) return false;
  const std::lock_guard lock(mutex_);
  const bool isHeld = holds_.use_count() > 1;
  if (isStopped_ || now >= until_ || (isExitUnclean() && !isHeld)) return true;
  // MPICH makes no progress in a probe of MPI_COMM_SELF.
  int found = 0;
  api_.iprobe.attempt(rank_, kUnusedTag, api_.abi.world, &found, api_.abi.statusIgnore);
  nextProbe_ = now + kProbeInterval;
  return false;
}

}  // namespace collectives::mpi
