// What must hold before ranks enter hcclCommInitRank, where a mistake blocks or disables HCCL.
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives::hccl {

// Why HCCL cannot serve ranks placed on these hosts, or nothing if it can.
std::string topologyError(const std::vector<int>& hosts);

// Collective. HCCL_COMM_ID replaces the id of a process's first communicator, so where it is set
// every rank must have the same one, naming rank 0's host. Throws on all ranks otherwise.
void checkCommId(const ConnectInfo& info, bool isFirstCommunicator);

}  // namespace collectives::hccl
