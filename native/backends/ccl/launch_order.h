// A card has few hardware queues, each of which runs in order. Two communicators whose work reached
// one queue in different orders on two ranks would deadlock, and so would two that connect at once
// on a shared thread. So work goes to the library only under a DistributedLock on the cards of all
// ranks that take part.
#pragma once

#include <memory>

#include "device/context.h"
#include "runtime/waiter.h"
#include "transport/group.h"
#include "util/function_ref.h"

namespace collectives {

// How one communicator takes that lock.
class LaunchOrder {
 public:
  // With no lock, work always goes ahead at once.
  LaunchOrder(std::shared_ptr<LaunchLock> lock, Group& group);
  LaunchOrder(const LaunchOrder&) = delete;
  LaunchOrder& operator=(const LaunchOrder&) = delete;
  ~LaunchOrder();

  // Collective, and before the other methods. Returns once every rank has called it.
  void open(Waiter& waiter);

  // Collective. Tells it that other communicators are about to share the cards.
  void onSplit() { hasPriority_ = false; }

  // Collective. `arrived` says that every rank is known to have reached this call.
  void withAll(bool arrived, Waiter& waiter, FunctionRef<void()> work);

  // Runs a send, a receive or both. The peer must call this too.
  void withPeer(int peer, Waiter& waiter, FunctionRef<void()> work);

 private:
  const std::shared_ptr<LaunchLock> lock_;
  Group& group_;
  // Whether this was the only communicator on every rank's card when it opened. Its collectives
  // then take the lock with no messages, which is the usual case.
  bool hasPriority_ = false;
};

}  // namespace collectives
