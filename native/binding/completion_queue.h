#pragma once

#include <napi.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "runtime/task.h"
#include "util/futex.h"
#include "util/spin.h"

namespace collectives::binding {

// Holds completed tasks until their JavaScript thread takes them, from its event loop or from
// inside a Sync call.
class CompletionQueue final : public CompletionHandler {
 public:
  struct Completion {
    std::shared_ptr<Task> task;
    std::optional<Error> error;
    std::vector<std::shared_ptr<void>> memory;  // best freed on the thread that it came from
  };

  explicit CompletionQueue(Napi::Function notify);

  void onComplete(const std::shared_ptr<Task>& task, const std::optional<Error>& error) override;
  void onWarning(const std::string& message) override;

  // Only the JavaScript thread may call the rest. After a notification it must call `takeAll` until
  // that returns nothing, because no further notification comes before then.
  std::vector<Completion> takeAll();
  std::optional<Completion> waitFor(uint64_t id, Duration limit);
  std::vector<std::string> takeWarnings();
  void holdEventLoop(Napi::Env env, bool hold);
  void detach();

 private:
  void notifyLocked();
  std::optional<Completion> take(uint64_t id);

  AdaptiveMutex mutex_;
  Napi::ThreadSafeFunction notify_;
  bool attached_ = true;
  bool notified_ = false;  // and not yet found empty
  std::vector<Completion> completions_;
  std::vector<std::string> warnings_;
  std::atomic<uint64_t> arrivals_{0};
  Futex futex_;
};

}  // namespace collectives::binding
