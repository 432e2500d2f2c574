#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "backends/ccl/fallbacks.h"
#include "backends/ccl/launch_order.h"
#include "backends/ccl/staging.h"
#include "comm/p2p_matching.h"
#include "transport/group.h"

namespace collectives {

// Runs sends and receives. A library's stream does one group at a time, so two ranks that gave it
// their transfers in different orders would deadlock. So the ranks first match each send with its
// receive by messages. Then one rank of the pair, the leader, tells the other which transfers it is
// about to run, and the other runs just those in a later group of its own. The leader is always the
// lower in one order of all ranks, so ranks cannot wait for each other in a cycle.
//
// A rank puts the transfers that are ready with all its peers into one group, where it can.
class P2pSchedule {
 public:
  P2pSchedule(Group& group, Fallbacks& fallbacks, Staging& staging, LaunchOrder& launchOrder)
      : group_(group), fallbacks_(fallbacks), staging_(staging), launchOrder_(launchOrder) {}

  // Makes room for a transfer. Throws if there is none.
  void reserve(const Transfer& transfer);
  // These mean the same as Backend's.
  void post(Transfer& transfer);
  void progress(FunctionRef<bool()> interrupted, Waiter& waiter);

  bool isIdle() const { return peers_.empty() && running_.empty(); }

 private:
  struct Lane {
    // Finishes the first transfers for as long as they move nothing.
    void update(Group& group);
    Transfer* frontIf(bool wanted) const { return wanted ? queue.front() : nullptr; }
    void pop();

    P2pQueue queue;
    bool matched = false;  // whether the first transfer has met its counterpart
  };

  // What two ranks give the library together. Either transfer may be null.
  struct Exchange {
    template <typename Visit>
    void forEach(Visit visit) const {
      for (Transfer* transfer : {send, receive}) {
        if (transfer != nullptr) visit(*transfer);
      }
    }

    int peer;
    Transfer* send;
    Transfer* receive;
  };

  struct Lanes {
    Lane sends;
    Lane receives;
    std::optional<Exchange> ready;
  };

  size_t countReady();
  void update(int peer, Lanes& lanes);
  void waitForMore(Waiter& waiter);
  void chooseGroup();
  void commit(const Exchange& exchange);
  bool needsVote(const Exchange& exchange) const;
  bool isDirect(const Transfer& transfer) const;
  size_t requestBytes(const Transfer& transfer) const;
  void runGroup(Waiter& waiter);
  bool runChunk(size_t index, Waiter& waiter);

  Group& group_;
  Fallbacks& fallbacks_;
  Staging& staging_;
  LaunchOrder& launchOrder_;
  std::map<int, Lanes> peers_;  // those with transfers that have not started
  std::vector<Exchange> running_;
  size_t stagedBytes_ = 0;  // of the transfers since it was last idle
  std::set<int> usedLanes_;
};

}  // namespace collectives
