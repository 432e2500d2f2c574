// Kunlun cards, through BKCL and the XPU runtime.
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// `libraries` are the vendor's in load order, and last the compiled bridge. Cards are numbered as
// the runtime numbers those that are visible.
Vendor& loadBkcl(const std::vector<std::string>& libraries);

}  // namespace collectives
