#pragma once

#include <list>

#include "backends/ccl/p2p_schedule.h"
#include "backends/ccl/scheduler.h"

namespace collectives {

// Runs a call whose pieces differ in length. Such a call starts after those before it have
// finished, and none starts before it has.
//
// Where the library has uneven calls and every rank's arrays suit them, the call is one request.
// Otherwise an allgather is a broadcast from each rank and a reduceScatter is a reduce to each, all
// in flight together, and the other collectives are sends and receives.
class Uneven {
 public:
  Uneven(int rank, Scheduler& scheduler, P2pSchedule& p2p, Staging& staging)
      : rank_(rank), scheduler_(scheduler), p2p_(p2p), staging_(staging) {}

  void run(const Call& call, Waiter& waiter);

 private:
  void exchange(const Call& call, Waiter& waiter);
  void post(CollectiveType direction, int peer, Buffer array, Range piece);
  void copyOwnPiece(const Call& call, Waiter& waiter);

  const int rank_;
  Scheduler& scheduler_;
  P2pSchedule& p2p_;
  Staging& staging_;
  // These are members, since the others still point to them after a failure.
  Call step_;
  std::list<Transfer> transfers_;
};

}  // namespace collectives
