#include "backends/ccl/hccl/init_checks.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <cstdlib>
#include <map>
#include <memory>

#include "util/env_param.h"

namespace collectives::hccl {
namespace {

constexpr size_t kMaxRanks = 8192;

// HCL compares the text of the address with that of each interface, and resolves no names.
bool isOwnAddress(const std::string& address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return true;  // then let the library judge
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    char text[NI_MAXHOST];
    if (entry->ifa_addr != nullptr &&
        getnameinfo(entry->ifa_addr, sizeof(sockaddr_in6), text, sizeof text, nullptr, 0,
                    NI_NUMERICHOST) == 0 &&
        address == text) {
      return true;
    }
  }
  return false;
}

std::string addressOf(const std::string& commId) { return commId.substr(0, commId.rfind(':')); }

bool hasPort(const std::string& commId) {
  const size_t colon = commId.rfind(':');
  if (colon == std::string::npos) return false;
  char* end = nullptr;
  const long port = std::strtol(commId.c_str() + colon + 1, &end, 10);
  return *end == '\0' && port > 0 && port <= UINT16_MAX;
}

// Returns what is wrong with the address, or nothing if rank 0 can listen there and every rank can
// reach it.
std::string commIdProblem(const std::string& commId, const std::vector<int>& hosts) {
  if (!hasPort(commId)) return "is not of the form IP:PORT";
  const std::string address = addressOf(commId);
  if (!isOwnAddress(address)) return "is not an address of rank 0's host";
  const bool loopback = address.rfind("127.", 0) == 0 || address == "::1";
  if (loopback && hosts.front() != hosts.back()) return "cannot be reached from other hosts";
  return "";
}

Error commIdError(const std::string& problem, std::vector<int> ranks) {
  return {ErrorCode::Rendezvous,
          "HCCL_COMM_ID " + problem +
              ". Unset it on every rank: the ranks exchange HCCL's id themselves",
          std::move(ranks)};
}

}  // namespace

std::string topologyError(const std::vector<int>& hosts) {
  if (hosts.size() > kMaxRanks)
    return "HCCL serves at most " + std::to_string(kMaxRanks) + " ranks";

  std::map<int, std::vector<int>> ranksOnHost;
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    ranksOnHost[hosts[rank]].push_back(static_cast<int>(rank));
  }
  for (const auto& entry : ranksOnHost) {
    const std::vector<int>& ranks = entry.second;
    const std::vector<int>& first = ranksOnHost.at(hosts.front());
    if (ranks.back() - ranks.front() + 1 != static_cast<int>(ranks.size())) {
      return "HCCL needs consecutive ranks on each host, but one host has " + describeRanks(ranks) +
             ". Number the ranks host by host";
    }
    if (ranks.size() != first.size()) {
      return "HCCL needs the same number of ranks on each host, but one host has " +
             describeRanks(first) + " and another " + describeRanks(ranks);
    }
  }
  return "";
}

void checkCommId(const ConnectInfo& info, bool isFirstCommunicator) {
  const std::string own = isFirstCommunicator ? Variables::get("HCCL_COMM_ID") : "";
  const std::vector<std::string> all = info.allgather(own);

  std::vector<int> others;
  for (int rank = 1; rank < info.size; ++rank) {
    if (all[rank] != all[0]) others.push_back(rank);
  }
  if (!others.empty()) {
    throw commIdError("would send " + describeRanks(others) + " elsewhere than rank 0", others);
  }
  if (own.empty()) return;

  const std::string problem =
      info.allgather(info.rank == 0 ? commIdProblem(own, info.hosts) : "")[0];
  if (!problem.empty()) throw commIdError("is \"" + own + "\", which " + problem, {0});
}

}  // namespace collectives::hccl
