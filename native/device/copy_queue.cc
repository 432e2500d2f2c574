#include "device/copy_queue.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "device/copier.h"
#include "runtime/exit.h"
#include "runtime/work_queue.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// How long a failed copy waits for the parts of it that had started.
constexpr Duration kCancelLimit = 100ms;
// How long closing a communicator waits for the card's releases.
constexpr Duration kReleasesLimit = 500ms;

}  // namespace

// A thread and a stream. It lives until it is closed and the library has finished its last copy.
class CopyQueue::Worker final : public WorkQueue::Owner {
 public:
  static std::shared_ptr<Worker> start(std::shared_ptr<Device> device) {
    auto worker = std::make_shared<Worker>(std::move(device));
    worker->queue_.start(worker);
    return worker;
  }

  explicit Worker(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  WorkQueue& queue() { return queue_; }

  // The worker survives a failed copy, unless the library is still working on it.
  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) {
    try {
      copyInChunks(to, from, bytes, waiter);
    } catch (const Error& error) {
      if (!waitUntil([this] { return isIdle(); }, kCancelLimit, 0s)) throw;
      throw Recoverable(error);
    }
  }

  // This expires once the library can no longer write for this worker.
  std::weak_ptr<const void> activity() const { return weakActivity_; }

 private:
  void copyInChunks(Buffer to, Buffer from, size_t bytes, Waiter& waiter) {
    if (!copier_) copier_ = Copier::create(device_.get());
    const size_t chunk = chunkBytes();
    copier_->reserve(std::min(chunk, roundUp(bytes, 64 * kKiB)));
    device_->deferred().raise();
    for (size_t done = 0; done < bytes; done += chunk) {
      const size_t length = std::min(chunk, bytes - done);
      if (to.onDevice) {
        copier_->upload(to.address + done, 0, from + done, length);
      } else {
        copier_->download(to + done, from.address + done, 0, length);
      }
      copier_->finish(waiter);
    }
  }

  bool isIdle() noexcept { return !copier_ || copier_->cancel(); }

  std::optional<Diagnosis> diagnose(bool /*isFinal*/) override {
    return Diagnosis{
        "A copy between host and card", "the library has not finished it. Check its logs", {}};
  }

  bool abandonTasks() noexcept override {
    if (isIdle()) activity_.reset();
    return !activity_;
  }

  bool tearDown() noexcept override {
    if (!abandonTasks()) return false;
    copier_.reset();
    device_.reset();
    return true;
  }

  WorkQueue queue_{*this, Executor::Thread::OwnForCopies, true};
  std::shared_ptr<Device> device_;
  std::unique_ptr<Copier> copier_;
  std::shared_ptr<const void> activity_ = std::make_shared<bool>();
  const std::weak_ptr<const void> weakActivity_ = activity_;
};

struct CopyQueue::Job : Task {
  // Ends the job's event. `activity` is that of a worker that the job has failed.
  virtual void settle(const std::optional<Error>& /*error*/,
                      const std::weak_ptr<const void>& /*activity*/) {}

  void onEnd(const std::optional<Error>& error, bool interrupted) final {
    settle(error, interrupted ? worker->activity() : std::weak_ptr<const void>());
    std::exchange(owner, nullptr)->runNext();
  }

  std::shared_ptr<CopyQueue> owner;
  Worker* worker = nullptr;  // which outlives the running of its tasks
};

struct CopyQueue::Copy final : Job {
  Copy(Buffer to, Buffer from, size_t bytes) : to(to), from(from), bytes(bytes) {}

  bool run(Waiter& waiter) override {
    if (const auto obstacle = dependencies.obstacle()) {
      // It has the code of the cause, so that a program recovers as it would from that.
      Error error = obstacle->cause;
      error.message = refusalFor(*obstacle).message;
      refused = true;
      throw Recoverable(error);
    }
    if (!(to == from)) worker->copy(to, from, bytes, waiter);
    return true;
  }

  void settle(const std::optional<Error>& error,
              const std::weak_ptr<const void>& activity) override {
    if (!error) return dependencies.succeed();
    // A program can refill a host array without our knowing, so only a card's stays spoilt.
    refused ? dependencies.skip() : dependencies.fail({*error, to.onDevice, activity});
  }

  const Buffer to;
  const Buffer from;
  const size_t bytes;
  std::atomic<bool> refused{false};
};

struct CopyQueue::Release final : Job {
  bool run(Waiter& /*waiter*/) override {
    keepAlive.clear();
    return true;
  }

  void settle(const std::optional<Error>& /*error*/,
              const std::weak_ptr<const void>& /*activity*/) override {
    --owner->pendingReleases_;
  }
};

CopyQueue::CopyQueue(std::shared_ptr<Device> device)
    : device_(std::move(device)), worker_(Worker::start(device_)) {}

CopyQueue::~CopyQueue() { worker_->queue().close(); }

std::shared_ptr<Task> CopyQueue::makeCopy(Buffer to, Buffer from, size_t bytes) {
  auto copy = std::make_shared<Copy>(to, from, bytes);
  copy->owner = shared_from_this();
  return copy;
}

void CopyQueue::submit(const std::shared_ptr<Task>& copy) {
  const auto unmet = std::make_shared<std::atomic<size_t>>(copy->dependencies.after.size() + 1);
  const auto onMet = [this, unmet, job = std::static_pointer_cast<Job>(copy)] {
    if (--*unmet == 0) onReady(job);
  };
  for (const std::shared_ptr<Event>& event : copy->dependencies.after) event->then(onMet);
  onMet();
}

void CopyQueue::release(std::shared_ptr<void> memory) {
  auto job = std::make_shared<Release>();
  job->owner = shared_from_this();
  job->keepAlive.push_back(std::move(memory));
  ++pendingReleases_;
  onReady(std::move(job));
}

void CopyQueue::awaitReleases() const {
  waitUntil([this] { return pendingReleases_ == 0 || isExiting(); }, kReleasesLimit, 100us);
}

bool CopyQueue::idle() {
  const std::lock_guard lock(mutex_);
  return !busy_;
}

void CopyQueue::onReady(std::shared_ptr<Job> job) {
  const std::shared_ptr<CopyQueue> self = job->owner;
  std::unique_lock lock(mutex_);
  ready_.push_back(std::move(job));
  if (std::exchange(busy_, true)) return;
  lock.unlock();
  runNext();
}

void CopyQueue::runNext() {
  while (true) {
    std::unique_lock lock(mutex_);
    busy_ = !ready_.empty();
    if (!busy_ || (isExiting() && worker_->queue().failed())) return;
    std::shared_ptr<Job> job = std::move(ready_.front());
    ready_.pop_front();
    lock.unlock();

    try {
      if (worker_->queue().failed()) worker_ = Worker::start(device_);
    } catch (...) {
      const Error error = currentError();
      if (job->handler) job->handler->complete(job, error);
      job->settle(error, {});
      continue;
    }
    const std::shared_ptr<Worker> worker = worker_;
    job->worker = worker.get();
    return worker->queue().submit(std::move(job));
  }
}

}  // namespace collectives
