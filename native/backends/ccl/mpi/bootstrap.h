#pragma once

#include <functional>
#include <memory>
#include <string>

#include "runtime/work_queue.h"

namespace collectives::mpi {

// Asks MPI something before there is a communicator, for ranks that have no other way to learn it.
struct BootstrapTask final : Task {
  // Starts the task on a queue that closes after it.
  static std::shared_ptr<WorkQueue> launch(std::shared_ptr<BootstrapTask> task);

  bool run(Waiter& waiter) override;

  std::string library;
  // Runs on the thread that makes all MPI calls, and calls `pause` between polls.
  std::function<std::string(const std::function<void()>& pause)> ask;
  std::string answer;
};

}  // namespace collectives::mpi
