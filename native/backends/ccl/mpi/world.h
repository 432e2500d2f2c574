// MPI_COMM_WORLD, and the life of MPI in this process. All of it runs on the one MPI thread.
#pragma once

#include <memory>
#include <string>

#include "backends/ccl/mpi/api.h"
#include "backends/ccl/mpi/progress.h"
#include "backends/ccl/vendor.h"
#include "comm/distributed_lock.h"

namespace collectives::mpi {

class World {
 public:
  explicit World(const Api& api) : api_(api) {}

  // Starts MPI unless it has started. It blocks until every process of the job has done so.
  void start();

  // These are valid once MPI has started.
  int size() const { return size_; }
  Progress& progress() const { return *progress_; }

  // Throws unless MPI sees the job as the launcher's variables describe it.
  void requireRankAndSize(int rank, int size);

  // Collective. Makes the communicator of these ranks, with no help from the rest of the job.
  Handle connect(const ConnectInfo& info);

  void release(Handle communicator) noexcept;

  // Finalises MPI if we started it.
  void finish() noexcept;

 private:
  bool finished() const noexcept;
  void startOnAllRanks(const ConnectInfo& info);
  Handle create(const std::vector<int>& jobRanks);

  const Api& api_;
  enum class State { Unstarted, Ours, Adopted } state_ = State::Unstarted;
  int rank_ = 0;
  int size_ = 0;
  bool checked_ = false;
  std::shared_ptr<Progress> progress_;

  LocalLock thread_;  // held by the communicator for which the MPI thread will block next
};

}  // namespace collectives::mpi
