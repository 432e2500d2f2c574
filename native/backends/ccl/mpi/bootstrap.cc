#include "backends/ccl/mpi/bootstrap.h"

#include <utility>

#include "backends/ccl/mpi/vendor.h"
#include "runtime/exit.h"

namespace collectives::mpi {
namespace {

// Owns the queue of a BootstrapTask, which runs before there is a communicator.
struct Bootstrap final : WorkQueue::Owner {
  WorkQueue queue{*this, Executor::Thread::Shared, true};

  void onFailure(const Error& error) override {
    if (error.code != ErrorCode::Closed) markExitUnclean();
  }

  std::optional<Diagnosis> diagnose(bool /*isFinal*/) override {
    return Diagnosis{
        "Joining through MPI", "some rank has not called init(), and MPI cannot say which", {}};
  }
};

struct CloseTask final : Task {
  explicit CloseTask(WorkQueue& queue) : queue(queue) {}

  bool run(Waiter& /*waiter*/) override {
    queue.close();
    return true;
  }

  WorkQueue& queue;
};

}  // namespace

std::shared_ptr<WorkQueue> BootstrapTask::launch(std::shared_ptr<BootstrapTask> task) {
  const auto bootstrap = std::make_shared<Bootstrap>();
  WorkQueue& queue = bootstrap->queue;
  queue.start(bootstrap);
  queue.submit(std::move(task));
  queue.submit(std::make_shared<CloseTask>(queue));
  return queue.share();
}

bool BootstrapTask::run(Waiter& waiter) {
  Vendor& vendor = loadMpi({library});
  answer = ask([&] { waiter.sleep(200us); });
  shutDownAtExit(vendor);
  return true;
}

}  // namespace collectives::mpi
