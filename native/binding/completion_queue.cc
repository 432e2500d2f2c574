#include "binding/completion_queue.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace collectives::binding {
namespace {

// This is about what it costs to sleep and be woken.
constexpr Duration kSpinFor = 50us;

}  // namespace

CompletionQueue::CompletionQueue(Napi::Function notify) {
  for (Napi::ThreadSafeFunction& notifier : notifiers_) {
    notifier = Napi::ThreadSafeFunction::New(notify.Env(), notify, "collectives", 0, 1);
    notifier.Unref(notify.Env());
  }
}

void CompletionQueue::onComplete(const std::shared_ptr<Task>& task,
                                 const std::optional<Error>& error) {
  const std::lock_guard lock(mutex_);
  if (!attached_) return;
  completions_.push_back({task, error, {}});
  // After an error the task keeps its memory, since a library may still be using it.
  if (!error) completions_.back().memory = std::move(task->keepAlive);
  arrivals_.fetch_add(1, std::memory_order_release);
}

void CompletionQueue::onWarning(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (!attached_) return;
  warnings_.push_back(message);
}

void CompletionQueue::wake() {
  futex_.notify();
  if (notified_.exchange(true)) return;
  const std::lock_guard lock(notifying_);
  if (attached_) notifiers_[++notifications_ % 2].NonBlockingCall();
}

std::vector<CompletionQueue::Completion> CompletionQueue::takeAll() {
  const std::lock_guard lock(mutex_);
  notified_ = false;
  searched_ = 0;
  return std::exchange(completions_, {});
}

std::optional<CompletionQueue::Completion> CompletionQueue::waitFor(uint64_t id, Duration limit) {
  const Instant start = Clock::now();
  while (true) {
    const uint64_t seen = arrivals_.load(std::memory_order_acquire);
    if (auto completion = take(id)) return completion;
    const auto arrived = [&] { return arrivals_.load(std::memory_order_acquire) != seen; };
    while (!arrived() && Clock::now() - start < kSpinFor) std::this_thread::yield();
    const Duration left = start + limit - Clock::now();
    if (left <= 0s) return std::nullopt;
    futex_.waitUnless(arrived, left);
  }
}

std::optional<CompletionQueue::Completion> CompletionQueue::take(uint64_t id) {
  const std::lock_guard lock(mutex_);
  // A Sync call looks again at each arrival, and there may be thousands before its own.
  if (std::exchange(sought_, id) != id) searched_ = 0;
  const auto end =
      completions_.rend() - static_cast<ptrdiff_t>(std::exchange(searched_, completions_.size()));
  const auto found = std::find_if(completions_.rbegin(), end, [&](const Completion& completion) {
    return completion.task->id == id;
  });
  if (found == end) return std::nullopt;
  Completion completion = std::move(*found);
  completions_.erase(std::next(found).base());
  searched_ = 0;
  return completion;
}

std::vector<std::string> CompletionQueue::takeWarnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

void CompletionQueue::holdEventLoop(Napi::Env env, bool hold) {
  hold ? notifiers_[0].Ref(env) : notifiers_[0].Unref(env);
}

void CompletionQueue::detach() {
  std::vector<Completion> unclaimed;  // freed after the lock
  const std::scoped_lock lock(notifying_, mutex_);
  attached_ = false;
  unclaimed.swap(completions_);
}

}  // namespace collectives::binding
