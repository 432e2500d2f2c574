#pragma once

#include <map>
#include <optional>

#include "backends/ccl/launch_order.h"
#include "backends/ccl/staging.h"
#include "comm/p2p_matching.h"
#include "transport/group.h"

namespace collectives {

// Runs sends and receives. A library's stream does one thing at a time, so two ranks that gave it
// their transfers in different orders would deadlock. So the ranks first match each send with its
// receive by messages. Then one rank of the pair, the leader, tells the other which transfers to
// run, and both give the library just those. The leader is always the lower in one order of all
// ranks, so ranks cannot wait for each other in a cycle.
class P2pSchedule {
 public:
  P2pSchedule(Group& group, Staging& staging, LaunchOrder& launchOrder)
      : group_(group), staging_(staging), launchOrder_(launchOrder) {}

  // These mean the same as Backend's.
  void post(Transfer& transfer);
  void progress(FunctionRef<bool()> interrupted, Waiter& waiter);

 private:
  struct Lane {
    // Finishes the first transfers for as long as they move nothing.
    void update(Group& group);
    Transfer* takeIf(bool wanted);

    P2pQueue queue;
    bool matched = false;  // whether the first transfer has met its counterpart
  };

  struct Lanes {
    Lane sends;
    Lane receives;
  };

  // What two ranks give the library together. Either transfer may be null.
  struct Exchange {
    int peer;
    Transfer* send;
    Transfer* receive;
  };

  std::optional<Exchange> findNext();
  std::optional<Exchange> scheduleWith(int peer, Lanes& lanes);
  void run(const Exchange& exchange, Waiter& waiter);

  Group& group_;
  Staging& staging_;
  LaunchOrder& launchOrder_;
  std::map<int, Lanes> peers_;  // those with unfinished transfers
};

}  // namespace collectives
