#include "comm/batch.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "comm/consistency_check.h"

namespace collectives {
namespace {

constexpr Duration kStartDelay = 1ms;

Transfer& takeFirst(P2pQueue& queue) {
  Transfer& first = *queue.front();
  queue.pop_front();
  return first;
}

}  // namespace

void BatchTask::add(Transfer transfer) {
  anyWithSelf_ |= transfer.peer() == communicator.group().rank();
  for (const std::shared_ptr<Event>& event : transfer.dependencies.after) {
    event->then([weak = std::weak_ptr(communicator.queue().share())] {
      if (const auto queue = weak.lock()) queue->wake();
    });
  }
  std::unique_lock lock(mutex_);
  const Transfer& added = transfers_.emplace_back(std::move(transfer));
  added_.store(transfers_.size(), std::memory_order_release);
  if (!failure_) return;
  lock.unlock();
  added.dependencies.fail({*failure_, false, {}});
}

bool BatchTask::run(Waiter& waiter) {
  if (waiter.onCaller() && anyWithSelf_) return false;
  if (!std::exchange(started_, true)) communicator.log().startTurn(waiter);
  try {
    if (!runTransfers(waiter)) {
      communicator.log().pauseTurn(waiter);
      return false;
    }
  } catch (...) {
    logTransfers(true, waiter);
    throw;
  }
  logTransfers(false, waiter);
  return true;
}

void BatchTask::logTransfers(bool failed, Waiter& waiter) {
  CallLog& log = communicator.log();
  log.pauseTurn(waiter);
  for (const Transfer* transfer : taken_.all) {
    const Call& call = transfer->call;
    const Signature signature = signatureOf(call);
    log.begin(signature, call.name, 0);
    log.end(signature, call.name, call.bytes, failed || transfer->error || call.refusal);
  }
  log.endTurn();
}

bool BatchTask::runTransfers(Waiter& waiter) {
  while (true) {
    const bool closed = closed_.load(std::memory_order_acquire);
    takeAdded();
    beginReleased();
    const Transfer* oldest = taken_.oldest();
    if (oldest != nullptr) communicator.waitIn(*oldest, taken_.fromOldest() - 1, waiter);
    // The batch has the shortest timeout of its unfinished transfers.
    const Transfer* urgent = waiter.onCaller() ? nullptr : mostUrgent();
    if (urgent != nullptr) communicator.queue().setTimeout(*this, urgent->timeout);
    copyToSelf(closed, waiter);

    // A hang diagnosis names the oldest unfinished transfer, so its end is news too.
    const auto isOutdated = [&] {
      return hasNews(closed) || (oldest != nullptr && oldest->finished) ||
             (urgent != nullptr && urgent->finished);
    };
    const auto interrupted = [&] { return !waiter.onCaller() && isOutdated(); };
    if (!communicator.backend().progress(interrupted, waiter)) return false;
    if (posted_.oldest() != nullptr) continue;

    for (const Transfer* transfer : posted_.all) communicator.counters().end(*transfer);
    posted_ = {};
    if (closed && taken_.oldest() == nullptr) return true;
    held_.empty() ? waiter.await(isOutdated)
                  : communicator.queue().awaitDependencies(isOutdated, waiter);
  }
}

void BatchTask::takeAdded() {
  const size_t first = taken_.all.size();
  {
    const std::lock_guard lock(mutex_);
    const auto count = static_cast<std::ptrdiff_t>(transfers_.size() - first);
    for (auto added = std::prev(transfers_.end(), count); added != transfers_.end(); ++added)
      taken_.all.push_back(&*added);
  }
  for (size_t index = first; index < taken_.all.size(); ++index) {
    Transfer& transfer = *taken_.all[index];
    const bool isFree = held_.count(transfer.lane()) == 0 && transfer.dependencies.areMet();
    isFree ? begin(transfer) : held_[transfer.lane()].push_back(&transfer);
  }
}

const Transfer* BatchTask::mostUrgent() {
  for (; timed_ < taken_.all.size(); ++timed_)
    byTimeout_[taken_.all[timed_]->timeout].all.push_back(taken_.all[timed_]);
  for (; !byTimeout_.empty(); byTimeout_.erase(byTimeout_.begin())) {
    if (const Transfer* transfer = byTimeout_.begin()->second.oldest()) return transfer;
  }
  return nullptr;
}

void BatchTask::beginReleased() {
  for (auto entry = held_.begin(); entry != held_.end();) {
    P2pQueue& queue = entry->second;
    while (!queue.empty() && queue.front()->dependencies.areMet()) begin(takeFirst(queue));
    entry = queue.empty() ? held_.erase(entry) : std::next(entry);
  }
}

void BatchTask::begin(Transfer& transfer) {
  if (const auto obstacle = transfer.dependencies.obstacle())
    transfer.refuse(refusalFor(*obstacle));
  communicator.backend().prepare(transfer);
  if (transfer.peer() == communicator.group().rank()) {
    return (transfer.outgoing() ? selfSends_ : selfReceives_).push_back(&transfer);
  }
  communicator.counters().begin(transfer);
  communicator.backend().post(transfer);
  posted_.all.push_back(&transfer);
}

void BatchTask::copyToSelf(bool closed, Waiter& waiter) {
  const int rank = communicator.group().rank();
  while (!selfSends_.empty() && !selfReceives_.empty()) {
    Transfer& send = takeFirst(selfSends_);
    Transfer& receive = takeFirst(selfReceives_);
    if (matchWithSelf(send, receive, rank)) {
      communicator.backend().copy(receive.call.output, send.call.input, send.call.bytes, waiter);
    }
    send.finish();
    receive.finish();
  }

  P2pQueue& unmatched = selfSends_.empty() ? selfReceives_ : selfSends_;
  const auto isCounterpart = [&](const auto& lane) {
    const Transfer& held = *lane.second.front();
    return held.peer() == rank && held.outgoing() != unmatched.front()->outgoing();
  };
  while (closed && !unmatched.empty() && std::none_of(held_.begin(), held_.end(), isCounterpart)) {
    Transfer& transfer = takeFirst(unmatched);
    transfer.error =
        Error(ErrorCode::InvalidArgument,
              describeCall(transfer.call, 1) +
                  " names this rank itself, so it could never finish. Issue the send and "
                  "the receive together: Promise.all([send(...), recv(...)])");
    transfer.finish();
  }
}

// `closed` is what the running task last saw.
bool BatchTask::hasNews(bool closed) const {
  const auto isReleased = [](const auto& lane) {
    return lane.second.front()->dependencies.areMet();
  };
  return closed_.load(std::memory_order_acquire) != closed ||
         added_.load(std::memory_order_acquire) != taken_.all.size() ||
         std::any_of(held_.begin(), held_.end(), isReleased);
}

std::string BatchTask::describe() const {
  const std::lock_guard lock(mutex_);
  return describeCall(transfers_.front().call, 1);
}

void BatchTask::onEnd(const std::optional<Error>& error, bool /*interrupted*/) {
  if (!error) return;
  std::vector<const Transfer*> all;
  {
    const std::lock_guard lock(mutex_);
    failure_ = error;
    for (const Transfer& transfer : transfers_) all.push_back(&transfer);
  }
  for (const Transfer* transfer : all) transfer->dependencies.fail({*error, false, {}});
}

void BatchTask::onReported() {
  for (const Transfer& transfer : transfers_) transfer.dependencies.markReported();
}

void Batcher::open(std::shared_ptr<BatchTask> batch, bool startsByItself) {
  const std::lock_guard lock(mutex_);
  batch_ = std::move(batch);
  started_ = false;
  if (!startsByItself) return;
  startAt_ = Clock::now() + kStartDelay;
  // An earlier batch's alarm serves for this one too, since setting one costs a system call.
  if (!std::exchange(hasAlarm_, true)) setAlarm(shared_from_this(), *startAt_);
}

void Batcher::wake() {
  const std::lock_guard lock(mutex_);
  if (started_) batch_->communicator.queue().wake();
}

void Batcher::start() {
  const std::lock_guard lock(mutex_);
  startLocked();
}

bool Batcher::close() {
  const std::lock_guard lock(mutex_);
  const std::shared_ptr<BatchTask> batch = std::move(batch_);
  startAt_.reset();
  batch->close();
  if (!std::exchange(started_, false)) return false;
  batch->communicator.queue().seal(*batch);
  batch->communicator.queue().wake();
  return true;
}

void Batcher::onAlarm() {
  const std::lock_guard lock(mutex_);
  hasAlarm_ = startAt_ && Clock::now() < *startAt_;
  if (hasAlarm_) return setAlarm(shared_from_this(), *startAt_);
  if (startAt_) startLocked();
}

void Batcher::startLocked() {
  if (!batch_ || std::exchange(started_, true)) return;
  batch_->growing = true;
  batch_->communicator.queue().submit(batch_);
}

}  // namespace collectives
