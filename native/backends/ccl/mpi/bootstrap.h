#pragma once

#include <memory>
#include <string>

#include "runtime/work_queue.h"

namespace collectives::mpi {

// Gives every rank the text of rank 0, for ranks that have only MPI to find each other by.
struct ShareTask final : Task {
  // Starts the task on a queue that closes after it.
  static std::shared_ptr<WorkQueue> launch(std::shared_ptr<ShareTask> task);

  bool run(Waiter& waiter) override;

  std::string library;
  std::string text;
  int rank = 0;
  int size = 0;
};

}  // namespace collectives::mpi
