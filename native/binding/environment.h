#pragma once

#include <napi.h>

#include <memory>
#include <vector>

#include "binding/completion_queue.h"
#include "binding/reclaimer.h"
#include "runtime/work_queue.h"

namespace collectives::binding {

// What the addon keeps for one thread of JavaScript.
class Environment {
 public:
  static Environment& of(Napi::Env env) { return *env.GetInstanceData<Environment>(); }

  // `makeError` turns a Failure into a CollectiveError. `notify` is called when there are
  // completions.
  static void setUp(Napi::Function makeError, Napi::Function notify, bool pinsArrays);

  // Has the queue closed when this thread ends.
  void own(const std::shared_ptr<WorkQueue>& queue);

  // Has the task's completion come to this thread, and gives it an id.
  void expect(Task& task);
  // Does the same, and returns the id.
  Napi::Value expect(Napi::Env env, Task& task);

  std::shared_ptr<CompletionQueue> completions;
  Napi::FunctionReference makeError;
  bool pinsArrays = false;
  bool hasWarnedOfPinning = false;
  Reclaimer reclaimer;

 private:
  void end();

  uint64_t lastId_ = 0;
  std::vector<std::weak_ptr<WorkQueue>> queues_;
};

}  // namespace collectives::binding
