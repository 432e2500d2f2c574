#include "comm/distributed_lock.h"

#include <algorithm>
#include <random>

#include "transport/wire.h"

namespace collectives {
namespace {

constexpr Duration kBusyTime = 200us;
constexpr Duration kMaxRoundTime = 10ms;

// A failure ends a wait with an exception, and the timestamp must not keep others waiting then.
template <typename Action, typename Cleanup>
void withCleanup(Action action, Cleanup cleanup) {
  try {
    action();
  } catch (...) {
    cleanup();
    throw;
  }
  cleanup();
}

uint64_t randomNumber() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

LocalLock::LocalLock() : clock_(0, randomNumber()) {}

LockVote LockVote::unpack(std::string_view bytes) {
  Reader reader(bytes);
  return {reader.get<bool>(), {reader.get<uint64_t>(), reader.get<uint64_t>()}};
}

std::string LockVote::pack() const {
  return Writer().put(holds).put(timestamp.first).put(timestamp.second).take();
}

LockVote LockVote::mergedWith(const LockVote& other) const {
  return {holds && other.holds, std::max(timestamp, other.timestamp)};
}

LockVote LockVote::mergedOver(Group& group, Waiter& waiter) const {
  LockVote merged = *this;
  for (const std::string& vote : group.allgather(pack(), waiter))
    merged = merged.mergedWith(unpack(vote));
  return merged;
}

void DistributedLock::acquire(Allreduce allreduce, bool arrived, Waiter& waiter) {
  withCleanup([&] { voteUntilAllHold(allreduce, arrived, waiter); }, [this] { stopWaiting(); });
}

// In each round, every rank takes its local lock if it can, and tells the others whether it did.
// Unless all did, all unlock and wait under one timestamp, the highest that any proposed. A local
// lock goes only to its lowest waiting timestamp, so the lowest of all soon gets every lock.
void DistributedLock::voteUntilAllHold(Allreduce allreduce, bool arrived, Waiter& waiter) {
  Timestamp timestamp = nextTimestamp();
  bool holds = arrived && tryLock();
  Instant since{};
  while (true) {
    const LockVote all = allreduce({holds, timestamp});
    if (all.holds) return;
    timestamp = all.timestamp;

    release();
    const Instant now = Clock::now();
    if (!timestamp_) {
      startWaiting(timestamp);
      since = now;
    }
    // Peers keep their locks until they hear from us, so we must vote even while ours is taken.
    const Instant deadline = now + std::min<Duration>(now - since, kMaxRoundTime);
    waiter.poll([&] { return (holds = tryLock()) || Clock::now() >= deadline; }, kBusyTime);
  }
}

void DistributedLock::acquireWithPriority(Waiter& waiter) {
  if (tryLock()) return;
  startWaiting({0, 0});
  withCleanup([&] { waiter.poll([this] { return tryLock(); }, kBusyTime); },
              [this] { stopWaiting(); });
}

bool DistributedLock::isWanted() const {
  const std::lock_guard lock(local_.mutex_);
  return !local_.waiting_.empty();
}

void DistributedLock::expireAt(Instant when) {
  const std::lock_guard lock(local_.mutex_);
  expiry_ = when;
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
  const DistributedLock*& holder = local_.holder_;
  if (holder != nullptr && holder->expiry_ && Clock::now() >= *holder->expiry_) holder = nullptr;
  const auto& waiting = local_.waiting_;
  if (holder == nullptr && (waiting.empty() || *waiting.begin() == timestamp_)) holder = this;
  return holder == this;
}

void DistributedLock::release() {
  const std::lock_guard lock(local_.mutex_);
  if (local_.holder_ == this) local_.holder_ = nullptr;
}

}  // namespace collectives
