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

Queue::Queue(Strand::Thread thread, bool mayHang)
    : strand_(Strand::create(thread)),
      mayHang_(mayHang),
      warnAfter_(std::chrono::milliseconds(knob("COLLECTIVES_INTERNAL_WARN_MS", 60'000))) {}

void Queue::start() {
  {
    // Makes the watchdog's thread now, while a host with none to spare is still only an error.
    const std::lock_guard lock(mutex_);
    inspectBy(Clock::now() + kForever);
  }
  closeAtExit(shared_from_this());
  try {
    strand_->start([self = shared_from_this()] { self->drive(); });
  } catch (...) {
    forgetAtExit(*this);
    throw;
  }
}

uint64_t Queue::submit(std::shared_ptr<Task> task) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = submitted_.fetch_add(1, std::memory_order_relaxed) + 1;
  pending_.push_back(std::move(task));
  const bool rejecting = rejecting_;
  lock.unlock();
  if (rejecting) {
    rejectAll();
  } else {
    strand_->wake();
  }
  return ticket;
}

void Queue::fail(const Error& error) {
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
    if (mayHang_) inspectBy(failedAt_ + kHangGrace);
  }
  wake();
}

void Queue::failSoon(const Error& error) {
  const std::lock_guard lock(mutex_);
  if (failure_ || sentence_) return;
  sentence_ = Sentence{error, Clock::now() + kReprieve};
  inspectBy(sentence_->due);
}

void Queue::whenGone(std::function<void()> then) {
  std::unique_lock lock(mutex_);
  if (!gone_) return whenGone_.push_back(std::move(then));
  lock.unlock();
  then();
}

void Queue::warn(const std::string& message) {
  const std::lock_guard lock(mutex_);
  if (!pending_.empty() && pending_.front()->listener) pending_.front()->listener->warn(message);
}

void Queue::drive() {
  std::shared_ptr<Task> task;
  while ((task = nextTask())) {
    std::optional<Error> error;
    if (!attempt(*task, error)) break;
    settleHead(error);
    task.reset();
  }
  // Another thread may be half-way through fail().
  strand_->block({[this] { return failed(); }, 0s, false});
  while (occupied_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  withdraw();
  rejectAll();
  if (!tearDownWithin(kTeardownGrace)) {
    spoilCleanExit();
    // The program need not wait for work that cannot be cancelled, but its memory must.
    announceGone();
    if (!tearDownWithin(kForever)) {
      keepForGood(std::move(task));
      keepForGood(shared_from_this());
    }
  }
  task.reset();
  forgetAtExit(*this);
  announceGone();
}

bool Queue::tearDownWithin(Duration limit) {
  const Instant deadline = Clock::now() + limit;
  bool done = false;
  const auto isOver = [&] {
    done = done || tearDown();
    return done || isExiting() || Clock::now() >= deadline;
  };
  strand_->block({isOver, 0s, true});
  return done;
}

void Queue::announceGone() {
  stopInspecting(*this);
  std::unique_lock lock(mutex_);
  gone_ = true;
  const auto callbacks = std::exchange(whenGone_, {});
  lock.unlock();
  for (const auto& callback : callbacks) callback();
}

std::shared_ptr<Task> Queue::nextTask() {
  // A program that keeps a library busy is about to call again. On the CPU the core is better
  // given back to the caller's thread.
  strand_->block({[this] { return failed() || !idle(); }, mayHang_ ? 50us : 0us, false});
  const std::lock_guard lock(mutex_);
  return pending_.empty() ? nullptr : pending_.front();
}

// Returns false if the queue has failed.
bool Queue::attempt(Task& task, std::optional<Error>& error) {
  Waiter waiter(failed_, *strand_, arrays_, task.listener.get());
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

void Queue::startWatch(Duration timeout) {
  const std::lock_guard lock(mutex_);
  watch_ = Watch{settled_.load(std::memory_order_relaxed) + 1, Clock::now(), timeout, false, {}};
  inspectBy(nextAlarm(*watch_));
}

void Queue::settleHead(const std::optional<Error>& error) {
  std::shared_ptr<Task> task;  // its memory is freed after the lock
  const std::lock_guard lock(mutex_);
  if (rejecting_) return;  // the watchdog gave up on this thread
  task = std::move(pending_.front());
  pending_.pop_front();
  watch_.reset();
  settled_.fetch_add(1, std::memory_order_release);
  if (task->listener) task->listener->settled(task, error);
}

void Queue::rejectAll() {
  std::deque<std::shared_ptr<Task>> tasks;  // their memory is freed after the lock
  const std::scoped_lock lock(arrays_, mutex_);
  rejecting_ = true;
  watch_.reset();
  tasks.swap(pending_);
  settled_.fetch_add(tasks.size(), std::memory_order_release);
  for (const auto& task : tasks) {
    if (task->listener) task->listener->settled(task, failure_);
  }
}

void Queue::inspect() {
  std::unique_lock lock(mutex_);
  nextInspection_ = Instant::max();
  const Instant now = Clock::now();
  if (failed()) {
    if (!mayHang_) return;
    if (now < failedAt_ + kHangGrace) return inspectBy(failedAt_ + kHangGrace);
    lock.unlock();
    return rejectAll();
  }
  if (sentence_ && now >= sentence_->due) {
    const Error error = sentence_->error;
    lock.unlock();
    return fail(error);
  }
  if (sentence_) return inspectBy(sentence_->due);
  if (!watch_) return;
  if (now < nextAlarm(*watch_)) return inspectBy(nextAlarm(*watch_));

  const bool first = !watch_->inquiredAt;
  if (first) watch_->inquiredAt = now;
  const Watch watch = *watch_;
  inspectBy(now + kInquiryStep);
  lock.unlock();
  if (first) inquire();
  if (const auto delay = findings(now >= *watch.inquiredAt + kInquiryLimit)) report(watch, *delay);
}

void Queue::report(const Watch& watch, const Delay& delay) {
  {
    const std::lock_guard lock(mutex_);
    if (!watch_ || watch_->ticket != watch.ticket) return;
    watch_->warned = true;
    watch_->inquiredAt.reset();
  }
  if (*watch.inquiredAt < watch.since + watch.timeout) {
    return warn(delay.task + " has waited " + describeDuration(warnAfter_) + ": " + delay.reason);
  }
  fail({ErrorCode::Timeout,
        delay.task + " timed out after " + describeDuration(watch.timeout) + ": " + delay.reason,
        delay.ranks});
}

Instant Queue::nextAlarm(const Watch& watch) const {
  return watch.since + (watch.warned ? watch.timeout : std::min(watch.timeout, warnAfter_));
}

// Deadlines mostly move later, so a stream of tasks disturbs the watchdog only once.
void Queue::inspectBy(Instant when) {
  if (when >= nextInspection_ || gone_) return;
  nextInspection_ = when;
  inspectAt(shared_from_this(), when);
}

std::string describeDuration(Duration duration) {
  if (duration % 1s == 0s) return std::to_string(duration / 1s) + " s";
  return std::to_string(duration / 1ms) + " ms";
}

}  // namespace collectives
