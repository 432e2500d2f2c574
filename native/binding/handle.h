#pragma once

#include <napi.h>

#include <memory>
#include <vector>

#include "binding/operand.h"
#include "comm/tasks.h"

namespace collectives::binding {

// The handle behind a Communicator.
struct Handle {
  static Napi::Value create(Napi::Env env, std::shared_ptr<Communicator> communicator,
                            Duration timeout);
  ~Handle();

  // Null on a backend with no cards.
  std::shared_ptr<DeviceContext> device() const;

  // Returns the id that the task's outcome will bear.
  Napi::Value submit(Napi::Env env, std::shared_ptr<Task> task, const PinnedBuffers& pinned = {});

  std::shared_ptr<Communicator> communicator;  // null once it has been closed
  Duration timeout = kForever;
  std::exception_ptr sabotage;  // for the mock: what the next task throws

  std::shared_ptr<CollectiveTask> spare;  // so that a call that ends at once allocates nothing
  int64_t lastYield = 0;                  // see mustYield

  // The batch that is being put together.
  std::shared_ptr<BatchTask> transfers;
  std::vector<Operand> transferred;  // whose values have lapsed
  PinnedBuffers batchPinned;
};

}  // namespace collectives::binding
