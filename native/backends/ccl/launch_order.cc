#include "backends/ccl/launch_order.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "comm/distributed_lock.h"

namespace collectives {

LaunchOrder::LaunchOrder(std::shared_ptr<LaunchLock> lock, Group& group)
    : lock_(std::move(lock)), group_(group) {
  if (lock_) ++lock_->communicators;
}

LaunchOrder::~LaunchOrder() {
  if (lock_) --lock_->communicators;
}

void LaunchOrder::open(Waiter& waiter) {
  const bool alone = lock_ && lock_->communicators == 1;
  const std::vector<std::string> all = group_.allgather(alone ? "alone" : "", waiter);
  hasPriority_ = std::count(all.begin(), all.end(), "alone") == group_.size();
}

void LaunchOrder::withAll(bool arrived, Waiter& waiter, FunctionRef<void()> work) {
  if (!lock_) return work();
  DistributedLock lock(lock_->lock, waiter);
  if (hasPriority_) {
    lock.acquireWithPriority();
  } else {
    lock.acquire([&](const std::string& vote) { return group_.allgather(vote, waiter); }, arrived);
  }
  work();
}

// This never uses acquireWithPriority, since a transfer can block the thread that would answer
// another communicator's vote.
void LaunchOrder::withPeer(int peer, Waiter& waiter, FunctionRef<void()> work) {
  if (!lock_) return work();
  const auto exchange = [&](const std::string& vote) -> std::vector<std::string> {
    group_.send(peer, {Message::Kind::LockVote, vote, {}});
    return {vote, group_.receive(peer, Message::Kind::LockVote, waiter).bytes};
  };
  DistributedLock lock(lock_->lock, waiter);
  lock.acquire(exchange, false);
  work();
}

}  // namespace collectives
