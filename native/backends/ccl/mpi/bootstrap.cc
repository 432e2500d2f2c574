#include "backends/ccl/mpi/bootstrap.h"

#include <utility>

#include "backends/ccl/backend.h"
#include "backends/ccl/mpi/vendor.h"
#include "runtime/exit.h"

namespace collectives::mpi {
namespace {

class OneOffQueue final : public WorkQueue {
 public:
  OneOffQueue() : WorkQueue(Executor::Thread::Shared, true) {}

 private:
  void announce(const Error& error) override {
    if (error.code != ErrorCode::Closed) markExitUnclean();
  }

  std::optional<Diagnosis> diagnose(bool /*isFinal*/) override {
    return Diagnosis{
        "Meeting through MPI", "some rank has not called init(), and MPI cannot say which", {}};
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

std::shared_ptr<WorkQueue> ShareTask::launch(std::shared_ptr<ShareTask> task) {
  auto queue = std::make_shared<OneOffQueue>();
  queue->start();
  queue->submit(std::move(task));
  queue->submit(std::make_shared<CloseTask>(*queue));
  return queue;
}

bool ShareTask::run(Waiter& waiter) {
  Vendor& vendor = loadMpi({library});
  text = shareThroughMpi(text, rank, size, [&] {
    const Instant until = Clock::now() + 200us;
    waiter.poll([&] { return Clock::now() >= until; }, 0s);
  });
  shutDownAtExit(vendor);
  return true;
}

}  // namespace collectives::mpi
