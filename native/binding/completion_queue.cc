#include "binding/completion_queue.h"

#include <algorithm>
#include <thread>
#include <utility>

namespace collectives::binding {
namespace {

// About what it costs to sleep and be woken.
constexpr Duration kWatchFor = 50us;

}  // namespace

Outbox::Outbox(Napi::Function notify)
    : notify_(Napi::ThreadSafeFunction::New(notify.Env(), notify, "collectives", 0, 1)) {
  holdEventLoop(notify.Env(), false);
}

void Outbox::settled(const std::shared_ptr<Task>& task, const std::optional<Error>& error) {
  {
    const std::lock_guard lock(mutex_);
    if (!attached_) return;
    outcomes_.push_back({task, error, {}});
    // After an error a library may still be using it.
    if (!error) outcomes_.back().memory = std::move(task->keepAlive);
    notifyLocked();
    arrivals_.fetch_add(1, std::memory_order_release);
  }
  bell_.ring();
}

void Outbox::warn(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (!attached_) return;
  warnings_.push_back(message);
  notifyLocked();
}

void Outbox::notifyLocked() {
  if (!std::exchange(notified_, true)) notify_.NonBlockingCall();
}

std::vector<Outbox::Outcome> Outbox::takeAll() {
  const std::lock_guard lock(mutex_);
  if (outcomes_.empty()) notified_ = false;
  return std::exchange(outcomes_, {});
}

std::optional<Outbox::Outcome> Outbox::waitFor(uint64_t id, Duration limit) {
  const Instant start = Clock::now();
  while (true) {
    const uint64_t seen = arrivals_.load(std::memory_order_acquire);
    if (auto outcome = take(id)) return outcome;
    const auto arrived = [&] { return arrivals_.load(std::memory_order_acquire) != seen; };
    while (!arrived() && Clock::now() - start < kWatchFor) std::this_thread::yield();
    const Duration left = start + limit - Clock::now();
    if (left <= 0s) return std::nullopt;
    bell_.sleepUnless(arrived, left);
  }
}

std::optional<Outbox::Outcome> Outbox::take(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(outcomes_.rbegin(), outcomes_.rend(),
                                  [&](const Outcome& outcome) { return outcome.task->id == id; });
  if (found == outcomes_.rend()) return std::nullopt;
  Outcome outcome = std::move(*found);
  outcomes_.erase(std::next(found).base());
  return outcome;
}

std::vector<std::string> Outbox::takeWarnings() {
  const std::lock_guard lock(mutex_);
  return std::exchange(warnings_, {});
}

void Outbox::holdEventLoop(Napi::Env env, bool hold) {
  hold ? notify_.Ref(env) : notify_.Unref(env);
}

void Outbox::detach() {
  std::vector<Outcome> unclaimed;  // freed after the lock
  const std::lock_guard lock(mutex_);
  attached_ = false;
  unclaimed.swap(outcomes_);
}

}  // namespace collectives::binding
