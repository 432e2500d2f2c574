// Mutual exclusion across processes, for work that blocks a resource on every rank that takes part,
// such as a card's hardware queue or the one MPI thread. If two communicators took such a resource
// in opposite orders on two ranks, they would deadlock.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <utility>

#include "runtime/waiter.h"
#include "transport/group.h"
#include "util/function_ref.h"

namespace collectives {

class DistributedLock;

// What the ranks that want a lock tell each other.
struct LockVote {
  // A Lamport time, and a random number that breaks ties. The lowest goes first on every rank.
  using Timestamp = std::pair<uint64_t, uint64_t>;

  static LockVote unpack(std::string_view bytes);
  std::string pack() const;
  LockVote mergedWith(const LockVote& other) const;
  // Collective. Merges the votes of all ranks.
  LockVote mergedOver(Group& group, Waiter& waiter) const;

  bool holds;
  Timestamp timestamp;
};

// Guards one resource of this process. Any thread may take it, through a DistributedLock.
class LocalLock {
 public:
  LocalLock();

 private:
  friend class DistributedLock;

  std::mutex mutex_;
  LockVote::Timestamp clock_;
  std::set<LockVote::Timestamp> waiting_;
  const DistributedLock* holder_ = nullptr;
};

// Holds a LocalLock on each rank that takes part, from `acquire` until `release` or its end.
class DistributedLock {
 public:
  // Each rank that takes part gives its vote, and gets all of them merged.
  using Allreduce = FunctionRef<LockVote(const LockVote&)>;

  explicit DistributedLock(LocalLock& local) : local_(local) {}
  DistributedLock(const DistributedLock&) = delete;
  DistributedLock& operator=(const DistributedLock&) = delete;
  ~DistributedLock() { release(); }

  // Collective. `arrived` says that all ranks are known to have reached this call. Otherwise no
  // lock is taken until they have, so that a late rank delays no other communicator.
  void acquire(Allreduce allreduce, bool arrived, Waiter& waiter);

  // Takes the local lock ahead of all that wait, with no messages. At most one of the communicators
  // that share a LocalLock may do so.
  void acquireWithPriority(Waiter& waiter);

  void release();

  // Returns whether another waits for the local lock.
  bool isWanted() const;

  // Lets others take the local lock from `when` on, since the holder's thread may never return from
  // a library. Any thread may call it.
  void expireAt(Instant when);

 private:
  using Timestamp = LockVote::Timestamp;

  void voteUntilAllHold(Allreduce allreduce, bool arrived, Waiter& waiter);
  Timestamp nextTimestamp();
  void startWaiting(Timestamp timestamp);
  void stopWaiting();
  bool tryLock();

  LocalLock& local_;
  // The local lock's mutex guards writes to these.
  std::optional<Timestamp> timestamp_;  // while it is among those that wait
  std::optional<Instant> expiry_;
};

}  // namespace collectives
