#pragma once

#include <memory>
#include <mutex>

#include "backends/ccl/mpi/api.h"
#include "runtime/executor.h"
#include "runtime/exit.h"
#include "util/clock.h"

namespace collectives::mpi {

// Probes MPI every few milliseconds, whether or not a request is waiting.
//
// MPI sends only while it is called, and a request can complete while MPI still holds a message
// that a peer needs to complete its own. A rank that then went idle, or waited for that peer in the
// consistency check, would leave it waiting for ever.
//
// It lives as long as the process, and is used on the MPI thread.
class Progress final : public ExitHandler {
 public:
  // MPI must have started. `rank` is this one's in MPI_COMM_WORLD.
  Progress(const Api& api, int rank);

  // Probes for at least this long, unless something in the process has failed. MPI might then write
  // to the arrays of rejected calls, or end the process over a peer that has died.
  void probeFor(Duration duration);

  // Probes while the result is kept, whatever else has failed, and then as `probeFor(kForever)`.
  std::shared_ptr<void> probeWhileHeld();

  void onExit() override { stop(); }

 private:
  // Any thread may call this. No probe is made once it has returned.
  void stop();
  bool poll();

  const Api& api_;
  const int rank_;
  const std::unique_ptr<Executor> executor_ = Executor::create(Executor::Thread::Shared);
  const std::shared_ptr<void> holds_ = std::make_shared<char>();
  bool isRunning_ = false;
  Instant until_{};
  Instant nextProbe_{};

  std::mutex mutex_;
  bool isStopped_ = false;
};

}  // namespace collectives::mpi
