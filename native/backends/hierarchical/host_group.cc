#include "backends/hierarchical/host_group.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/backend.h"
#include "core/error.h"
#include "transport/peer_sockets.h"

namespace collectives::hierarchical {

HostGroup::HostGroup(Group& whole, const std::vector<int>& ranks, Waiter& waiter)
    : ranks_(ranks), waiter_(waiter), backend_(createCpuBackend()) {
  const auto own =
      static_cast<int>(std::find(ranks.begin(), ranks.end(), whole.rank()) - ranks.begin());
  std::vector<Group::Member> members(ranks.size());
  for (size_t rank = 0; rank < ranks.size(); ++rank) members[rank].jobRank = static_cast<int>(rank);
  group_ = std::make_unique<Group>(std::make_shared<Mesh>(own));
  group_->setMembers(std::move(members), own);
  group_->observe(*this);
  group_->mesh()->connect(connectPeers(whole, ranks, waiter));
  if (ranks.size() > 1) backend_->open(*group_, waiter);
}

// The cpu backend always checks its calls. Its error is about a step of ours, with this host's
// numbers for the ranks, and would let them go on while the other hosts are still in the call.
void HostGroup::run(const Call& call) {
  try {
    backend_->run(call, waiter_);
  } catch (const Recoverable& mismatch) {
    std::vector<int> blamed = mismatch.ranks;
    for (int& rank : blamed) rank = ranks_[rank];
    throw Error(ErrorCode::Mismatch,
                "The call of " + describeRanks(blamed) +
                    " differs from that of another rank on the same host. With check: false the "
                    "ranks cannot get back in step. Turn the check on to see the calls",
                blamed);
  }
}

}  // namespace collectives::hierarchical
