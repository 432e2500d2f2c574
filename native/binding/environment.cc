#include "binding/environment.h"

#include <algorithm>
#include <atomic>

#include "util/clock.h"

namespace collectives::binding {
namespace {

// This is long enough for a queue to reject its tasks even if its library is stuck.
constexpr Duration kEndLimit = 500ms;

}  // namespace

void Environment::setUp(Napi::Function makeError, Napi::Function notify, bool pinsArrays) {
  Napi::Env env = notify.Env();
  auto* environment = new Environment;
  env.SetInstanceData(environment);
  environment->makeError = Napi::Persistent(makeError);
  environment->pinsArrays = pinsArrays;
  environment->completions = std::make_shared<CompletionQueue>(notify);
  // Hooks run in reverse order, so this one runs while the CompletionQueue can still notify.
  env.AddCleanupHook([environment] { environment->end(); });
}

void Environment::own(const std::shared_ptr<WorkQueue>& queue) {
  const auto isGone = [](const std::weak_ptr<WorkQueue>& each) { return each.expired(); };
  queues_.erase(std::remove_if(queues_.begin(), queues_.end(), isGone), queues_.end());
  queues_.push_back(queue);
}

void Environment::expect(Task& task) {
  task.handler = completions;
  task.id = ++lastId_;
}

Napi::Value Environment::expect(Napi::Env env, Task& task) {
  expect(task);
  return idOf(env, task);
}

// The thread's arrays are about to be freed, and peers must not be left waiting for it.
void Environment::end() {
  const auto remaining = std::make_shared<std::atomic<int>>(0);
  for (const std::weak_ptr<WorkQueue>& each : queues_) {
    const std::shared_ptr<WorkQueue> queue = each.lock();
    if (!queue) continue;
    ++*remaining;
    queue->whenTornDown([remaining] { --*remaining; });
    queue->close();
  }
  waitUntil([&] { return *remaining == 0; }, kEndLimit, 100us);
  completions->detach();
}

}  // namespace collectives::binding
