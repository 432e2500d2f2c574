// Everything that takes a place in a communicator's order.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "comm/communicator.h"
#include "transport/connect_mesh.h"

namespace collectives {

struct CommunicatorTask : Task {
  explicit CommunicatorTask(Communicator& communicator) : communicator(communicator) {}

  Communicator& communicator;  // a queue outlives the running of its tasks
};

// Opens the backend. For a job's first communicator, it first links the ranks.
struct OpenTask final : CommunicatorTask {
  using CommunicatorTask::CommunicatorTask;
  bool run(Waiter& waiter) override;

  std::unique_ptr<Listener> listener;
  std::vector<PeerAddress> addresses;
};

struct CollectiveTask final : CommunicatorTask {
  using CommunicatorTask::CommunicatorTask;
  bool run(Waiter& waiter) override;

  Call call;
};

struct BatchTask final : CommunicatorTask {
  using CommunicatorTask::CommunicatorTask;
  bool run(Waiter& waiter) override;

  Batch batch;
};

// broadcastObject and allgatherObject.
struct ObjectTask final : CommunicatorTask {
  using CommunicatorTask::CommunicatorTask;
  bool run(Waiter& waiter) override;

  Call call;  // operation, root and name
  std::string input;
  std::vector<std::string> results;
};

struct SplitTask final : CommunicatorTask {
  using CommunicatorTask::CommunicatorTask;
  ~SplitTask() override;
  bool run(Waiter& waiter) override;

  std::string name;
  std::optional<int64_t> color;
  int64_t key = 0;
  std::shared_ptr<Communicator> child;  // closed with the task, unless it is moved out

 private:
  std::unique_ptr<Group> formGroup(Waiter& waiter);
  void openChild(Waiter& waiter);
};

}  // namespace collectives
