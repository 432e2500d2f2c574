// The gloo backend: Gloo between hosts, and the cpu backend within each (hierarchical/).
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// Gloo is linked into the addon, so it takes no libraries.
Vendor& loadGloo(const std::vector<std::string>& libraries);

}  // namespace collectives
