#include "comm/distributed_lock.h"

#include <algorithm>
#include <random>

#include "transport/wire.h"

namespace collectives {
namespace {

constexpr Duration kBusyTime = 200us;
constexpr Duration kMaxRoundTime = 10ms;

uint64_t randomNumber() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

LocalLock::LocalLock() : clock_(0, randomNumber()) {}

DistributedLock::~DistributedLock() {
  unlock();
  stopWaiting();
}

// In each round, every rank takes its local lock if it can, and tells the others whether it did.
// Unless all did, all unlock and wait under one timestamp, the highest that any proposed. A local
// lock goes only to its lowest waiting timestamp, so the lowest of all soon gets every lock.
void DistributedLock::acquire(Allgather allgather, bool arrived) {
  Timestamp timestamp = nextTimestamp();
  bool holds = arrived && tryLock();
  Instant since{};
  while (true) {
    bool allHold = true;
    for (const std::string& vote :
         allgather(Writer().put(holds).put(timestamp.first).put(timestamp.second).take())) {
      Reader reader(vote);
      allHold &= reader.get<bool>();
      timestamp = std::max(timestamp, Timestamp{reader.get<uint64_t>(), reader.get<uint64_t>()});
    }
    if (allHold) return stopWaiting();

    unlock();
    const Instant now = Clock::now();
    if (!timestamp_) {
      startWaiting(timestamp);
      since = now;
    }
    // Peers keep their locks until they hear from us, so we must vote even while ours is taken.
    const Instant deadline = now + std::min<Duration>(now - since, kMaxRoundTime);
    waiter_.poll([&] { return (holds = tryLock()) || Clock::now() >= deadline; }, kBusyTime);
  }
}

void DistributedLock::acquireWithPriority() {
  if (tryLock()) return;
  startWaiting({0, 0});
  waiter_.poll([this] { return tryLock(); }, kBusyTime);
  stopWaiting();
}

DistributedLock::Timestamp DistributedLock::nextTimestamp() {
  const std::lock_guard lock(local_.mutex_);
  ++local_.clock_.first;
  return local_.clock_;
}

void DistributedLock::startWaiting(Timestamp timestamp) {
  const std::lock_guard lock(local_.mutex_);
  local_.clock_.first = std::max(local_.clock_.first, timestamp.first);
  local_.waiting_.insert(timestamp);
  timestamp_ = timestamp;
}

void DistributedLock::stopWaiting() {
  if (!timestamp_) return;
  const std::lock_guard lock(local_.mutex_);
  local_.waiting_.erase(*timestamp_);
  timestamp_.reset();
}

bool DistributedLock::tryLock() {
  const std::lock_guard lock(local_.mutex_);
  const Waiter*& holder = local_.holder_;
  // A failed communicator loses the lock, since its thread may never return from the library.
  if (holder != nullptr && holder->failed()) holder = nullptr;
  const auto& waiting = local_.waiting_;
  if (holder == nullptr && (waiting.empty() || *waiting.begin() == timestamp_)) holder = &waiter_;
  return holder == &waiter_;
}

void DistributedLock::unlock() {
  const std::lock_guard lock(local_.mutex_);
  if (local_.holder_ == &waiter_) local_.holder_ = nullptr;
}

}  // namespace collectives
