#include "runtime/work_queue.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "runtime/exit.h"
#include "util/env_param.h"

namespace collectives {
namespace {

// How long a failed queue waits for its thread to come back from a library.
constexpr Duration kHangGrace = 200ms;
// How long its owner waits for work that the library still has.
constexpr Duration kTeardownGrace = 100ms;
constexpr Duration kReprieve = 500ms;
// How long peers have to say where they are, before they are taken to be stopped.
constexpr Duration kInquiryLimit = 400ms;
constexpr Duration kInquiryStep = 2ms;

}  // namespace

WorkQueue::WorkQueue(Executor::Thread thread, bool mayHang)
    : executor_(Executor::create(thread)),
      mayHang_(mayHang),
      warnAfter_(std::chrono::milliseconds(envParam("COLLECTIVES_INTERNAL_WARN_MS", 60'000))) {}

void WorkQueue::start() {
  {
    // Makes the watchdog's thread now, while a host with none to spare is still only an error.
    const std::lock_guard lock(mutex_);
    setAlarmBy(Clock::now() + kForever);
  }
  closeAtExit(shared_from_this());
  try {
    executor_->start([self = shared_from_this()] { self->drive(); });
  } catch (...) {
    forgetAtExit(*this);
    throw;
  }
}

uint64_t WorkQueue::submit(std::shared_ptr<Task> task) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = submitted_.fetch_add(1, std::memory_order_relaxed) + 1;
  pending_.push_back(std::move(task));
  const bool rejecting = rejecting_;
  lock.unlock();
  if (rejecting) {
    rejectAll();
  } else {
    executor_->wake();
  }
  return ticket;
}

void WorkQueue::fail(const Error& error) {
  {
    const std::lock_guard lock(mutex_);
    if (failure_) return;
    failure_ = error;
    failedAt_ = Clock::now();
  }
  // Before any call rejects, or the program might end without having told its peers why.
  announce(error);
  {
    const std::lock_guard lock(mutex_);
    failed_.store(true, std::memory_order_release);
    if (mayHang_) setAlarmBy(failedAt_ + kHangGrace);
  }
  wake();
}

void WorkQueue::failAfterGrace(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (failure_ || sentence_) return;
  sentence_ = Sentence{error, Clock::now() + kReprieve};
  setAlarmBy(sentence_->due);
}

void WorkQueue::whenTornDown(std::function<void()> then) {
  std::unique_lock lock(mutex_);
  if (!gone_) return whenTornDown_.push_back(std::move(then));
  lock.unlock();
  then();
}

void WorkQueue::warn(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (!pending_.empty() && pending_.front()->handler) pending_.front()->handler->warn(message);
}

void WorkQueue::drive() {
  std::shared_ptr<Task> task;
  while ((task = nextTask())) {
    std::optional<Error> error;
    if (!attempt(*task, error)) break;
    settleHead(error);
    task.reset();
  }
  // Another thread may be half-way through fail().
  executor_->block({[this] { return failed(); }, 0s, false});
  while (occupied_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  abandonCall();
  rejectAll();
  if (!tearDownWithin(kTeardownGrace)) {
    markExitUnclean();
    // The program need not wait for work that cannot be cancelled, but its memory must.
    announceGone();
    if (!tearDownWithin(kForever)) {
      keepUntilExit(std::move(task));
      keepUntilExit(shared_from_this());
    }
  }
  task.reset();
  forgetAtExit(*this);
  announceGone();
}

bool WorkQueue::tearDownWithin(Duration limit) {
  const Instant deadline = Clock::now() + limit;
  bool done = false;
  const auto isOver = [&] {
    done = done || tearDown();
    return done || isExiting() || Clock::now() >= deadline;
  };
  executor_->block({isOver, 0s, true});
  return done;
}

void WorkQueue::announceGone() {
  cancelAlarm(*this);
  std::unique_lock lock(mutex_);
  gone_ = true;
  const auto callbacks = std::exchange(whenTornDown_, {});
  lock.unlock();
  for (const auto& callback : callbacks) callback();
}

std::shared_ptr<Task> WorkQueue::nextTask() {
  // A program that keeps a library busy is about to call again. On the CPU the core is better
  // given back to the caller's thread.
  executor_->block({[this] { return failed() || !idle(); }, mayHang_ ? 50us : 0us, false});
  const std::lock_guard lock(mutex_);
  return pending_.empty() ? nullptr : pending_.front();
}

// Returns false if the queue has failed.
bool WorkQueue::attempt(Task& task, std::optional<Error>& error) {
  Waiter waiter(failed_, *executor_, arrays_, task.handler.get());
  try {
    for (const Ticket& ticket : task.after) {
      waiter.poll([&] { return ticket.queue->settled(ticket.number); }, 200us);
    }
    if (failed()) return false;
    startWatch(task.timeout);
    if (task.thrown) std::rethrow_exception(task.thrown);
    return task.run(waiter);
  } catch (const Interrupted&) {
    return false;
  } catch (const Recoverable& recoverable) {
    error = static_cast<const Error&>(recoverable);
    return true;
  } catch (...) {
    error = currentError();
  }
  try {
    fail(explain(*error, waiter));
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the real cause has come first
  }
  return false;
}

void WorkQueue::startWatch(Duration timeout) {
  const std::lock_guard lock(mutex_);
  watch_ = Watch{settled_.load(std::memory_order_relaxed) + 1, Clock::now(), timeout, false, {}};
  setAlarmBy(nextAlarm(*watch_));
}

void WorkQueue::settleHead(const std::optional<Error>& error) {
  std::shared_ptr<Task> task;  // its memory is freed after the lock
  const std::lock_guard lock(mutex_);
  if (rejecting_) return;  // the watchdog gave up on this thread
  task = std::move(pending_.front());
  pending_.pop_front();
  watch_.reset();
  settled_.fetch_add(1, std::memory_order_release);
  if (task->handler) task->handler->settled(task, error);
}

void WorkQueue::rejectAll() {
  std::deque<std::shared_ptr<Task>> tasks;  // their memory is freed after the lock
  const std::scoped_lock lock(arrays_, mutex_);
  rejecting_ = true;
  watch_.reset();
  tasks.swap(pending_);
  settled_.fetch_add(tasks.size(), std::memory_order_release);
  for (const auto& task : tasks) {
    if (task->handler) task->handler->settled(task, failure_);
  }
}

void WorkQueue::onAlarm() {
  std::unique_lock lock(mutex_);
  nextInspection_ = Instant::max();
  const Instant now = Clock::now();
  if (failed()) {
    if (!mayHang_) return;
    if (now < failedAt_ + kHangGrace) return setAlarmBy(failedAt_ + kHangGrace);
    lock.unlock();
    return rejectAll();
  }
  if (sentence_ && now >= sentence_->due) {
    const Error error = sentence_->error;
    lock.unlock();
    return fail(error);
  }
  if (sentence_) return setAlarmBy(sentence_->due);
  if (!watch_) return;
  if (now < nextAlarm(*watch_)) return setAlarmBy(nextAlarm(*watch_));

  const bool first = !watch_->inquiredAt;
  if (first) watch_->inquiredAt = now;
  const Watch watch = *watch_;
  setAlarmBy(now + kInquiryStep);
  lock.unlock();
  if (first) startDiagnosis();
  if (const auto diagnosis = diagnose(now >= *watch.inquiredAt + kInquiryLimit))
    report(watch, *diagnosis);
}

void WorkQueue::report(const Watch& watch, const Diagnosis& diagnosis) {
  {
    const std::lock_guard lock(mutex_);
    if (!watch_ || watch_->ticket != watch.ticket) return;
    watch_->warned = true;
    watch_->inquiredAt.reset();
  }
  if (*watch.inquiredAt < watch.since + watch.timeout) {
    return warn(diagnosis.task + " has waited " + describeDuration(warnAfter_) + ": " +
                diagnosis.reason);
  }
  fail({ErrorCode::Timeout,
        diagnosis.task + " timed out after " + describeDuration(watch.timeout) + ": " +
            diagnosis.reason,
        diagnosis.ranks});
}

Instant WorkQueue::nextAlarm(const Watch& watch) const {
  return watch.since + (watch.warned ? watch.timeout : std::min(watch.timeout, warnAfter_));
}

// Deadlines mostly move later, so a stream of tasks disturbs the watchdog only once.
void WorkQueue::setAlarmBy(Instant when) {
  if (when >= nextInspection_ || gone_) return;
  nextInspection_ = when;
  setAlarm(shared_from_this(), when);
}

std::string describeDuration(Duration duration) {
  if (duration % 1s == 0s) return std::to_string(duration / 1s) + " s";
  return std::to_string(duration / 1ms) + " ms";
}

}  // namespace collectives
