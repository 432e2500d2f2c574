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

  std::shared_ptr<DeviceContext> device() const { return communicator->backend().device(); }

  // Returns the id of the task's completion.
  Napi::Value submit(Napi::Env env, std::shared_ptr<Task> task, const PinnedBuffers& pinned = {});

  std::shared_ptr<Communicator> communicator;  // null once it has been closed
  Duration timeout = kForever;

  std::shared_ptr<CollectiveTask> spare;  // reused, so that a short call allocates nothing
  int64_t lastYield = 0;                  // see mustYield

  // The batch that is being put together.
  std::shared_ptr<BatchTask> transfers;
  std::vector<Operand> transferred;  // Only their addresses are still valid.
  PinnedBuffers batchPinned;
};

}  // namespace collectives::binding
