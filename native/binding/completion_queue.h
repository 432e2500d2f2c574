#pragma once

#include <napi.h>

#include <array>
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

inline Napi::Value idOf(Napi::Env env, const Task& task) {
  return Napi::Number::New(env, static_cast<double>(task.id));
}

// A task that is never queued. It only carries the completion of something else.
struct Notification final : Task {
  bool run(Waiter& /*waiter*/) override { return true; }
};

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
  void wake() override;

  // Only the JavaScript thread may call the rest. After a notification it must call `takeAll`,
  // because no further notification comes before then.
  std::vector<Completion> takeAll();
  std::optional<Completion> waitFor(uint64_t id, Duration limit);
  std::vector<std::string> takeWarnings();
  void holdEventLoop(Napi::Env env, bool hold);
  void detach();

 private:
  std::optional<Completion> take(uint64_t id);

  std::mutex notifying_;  // guards the notifiers. Either lock will do to read `attached_`.
  AdaptiveMutex mutex_;
  // Node goes on calling one such function for as long as notifications arrive, which would starve
  // timers and I/O. It goes round the event loop between calls of two that take turns.
  std::array<Napi::ThreadSafeFunction, 2> notifiers_;
  size_t notifications_ = 0;
  bool attached_ = true;
  std::atomic<bool> notified_{false};  // since the last takeAll
  std::vector<Completion> completions_;
  uint64_t sought_ = 0;  // the id that `take` last looked for
  size_t searched_ = 0;  // how many of the completions it has ruled out
  std::vector<std::string> warnings_;
  std::atomic<uint64_t> arrivals_{0};
  Futex futex_;
};

}  // namespace collectives::binding
