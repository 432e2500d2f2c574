#include "backends/hierarchical/host_group.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/backend.h"
#include "transport/peer_sockets.h"

namespace collectives::hierarchical {

HostGroup::HostGroup(Group& whole, const std::vector<int>& ranks, Waiter& waiter)
    : waiter_(waiter), backend_(createCpuBackend()) {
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

}  // namespace collectives::hierarchical
