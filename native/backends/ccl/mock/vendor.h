// A third vendor: simulated cards, and collectives that cross the group's own sockets.
#pragma once

#include <string>

#include "backends/ccl/vendor.h"

namespace collectives {

// `like` is "bkcl" or "hccl" for that vendor's limits, or empty for none.
Vendor& mockVendor(const std::string& like);

}  // namespace collectives
