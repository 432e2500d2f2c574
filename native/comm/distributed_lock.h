// Mutual exclusion across processes, for work that blocks a resource on every rank that takes part,
// such as a card's hardware queue or the one MPI thread. If two communicators took such a resource
// in opposite orders on two ranks, they would deadlock.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "runtime/waiter.h"
#include "util/function_ref.h"

namespace collectives {

// Guards one resource of this process. Any thread may take it, through a DistributedLock.
class LocalLock {
 public:
  LocalLock();

 private:
  friend class DistributedLock;

  // A Lamport time, and a random number that breaks ties. The lowest goes first on every rank.
  using Timestamp = std::pair<uint64_t, uint64_t>;

  std::mutex mutex_;
  Timestamp clock_;
  std::set<Timestamp> waiting_;
  const Waiter* holder_ = nullptr;
};

// Holds a LocalLock on each rank that takes part, from `acquire` until it is destroyed.
class DistributedLock {
 public:
  // Each rank that takes part gives some bytes and gets everyone's.
  using Allgather = FunctionRef<std::vector<std::string>(const std::string&)>;

  DistributedLock(LocalLock& local, Waiter& waiter) : local_(local), waiter_(waiter) {}
  DistributedLock(const DistributedLock&) = delete;
  DistributedLock& operator=(const DistributedLock&) = delete;
  ~DistributedLock();

  // Collective. `arrived` says that all ranks are known to have reached this call. Otherwise no
  // lock is taken until they have, so that a late rank delays no other communicator.
  void acquire(Allgather allgather, bool arrived);

  // Takes the local lock ahead of all that wait, with no messages. At most one of the communicators
  // that share a LocalLock may do so.
  void acquireWithPriority();

 private:
  using Timestamp = LocalLock::Timestamp;

  Timestamp nextTimestamp();
  void startWaiting(Timestamp timestamp);
  void stopWaiting();
  bool tryLock();
  void unlock();

  LocalLock& local_;
  Waiter& waiter_;
  std::optional<Timestamp> timestamp_;  // while it is among those that wait
};

}  // namespace collectives
