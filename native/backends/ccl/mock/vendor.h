// The mock is a vendor like the others, which CclBackend calls on a communicator's executor. Its
// cards are simulated, and its collectives send their data as messages of the group.
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// `like` is empty, or holds "bkcl" or "hccl" for a mock with that library's limits.
Vendor& loadMock(const std::vector<std::string>& like);

}  // namespace collectives
