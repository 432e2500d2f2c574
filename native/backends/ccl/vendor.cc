#include "backends/ccl/vendor.h"

#include <mutex>
#include <set>

#include "runtime/exit.h"
#include "transport/group.h"
#include "transport/wire.h"

namespace collectives {
namespace {

// Encodes whether `create` succeeded, and then the id or the error.
std::string encodeResultOf(FunctionRef<std::string()> create) {
  try {
    return Writer().put(true).putText(create()).take();
  } catch (...) {
    Error error = currentError();
    error.ranks = {0};
    return Writer().put(false).putError(error).take();
  }
}

}  // namespace

ConnectInfo::ConnectInfo(Group& group, Waiter& waiter)
    : group(group), waiter(waiter), rank(group.rank()), size(group.size()) {
  for (const Group::Member& member : group.members()) {
    hosts.push_back(member.host);
    jobRanks.push_back(member.jobRank);
  }
}

std::vector<std::string> ConnectInfo::allgather(const std::string& bytes) const {
  return group.allgather(bytes, waiter);
}

std::string ConnectInfo::shareUniqueId(FunctionRef<std::string()> create) const {
  const std::string reply = allgather(rank == 0 ? encodeResultOf(create) : "").at(0);
  Reader reader(reply);
  if (!reader.get<bool>()) throw reader.getError();
  return reader.getText();
}

void shutDownAtExit(Vendor& vendor) {
  static auto* mutex = new std::mutex;
  static auto* known = new std::set<Vendor*>;
  const std::lock_guard lock(*mutex);
  if (!known->insert(&vendor).second) return;
  finishAtCleanExit([&vendor] { vendor.shutDown(); }, vendor.traits().shutdownTimeout);
}

}  // namespace collectives
