// Kunlun cards, through BKCL and the XPU runtime. BKCL's interface is C++ and changes between
// releases, so it is called through a bridge that is compiled against the user's own headers.
//
// The libraries are loaded on the JavaScript thread. CclBackend then calls each BKCL context from
// its communicator's own executor.
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// `libraries` are the vendor's in load order, and last the compiled bridge. A card is found by its
// bus id if it has one, and otherwise by its position among those that are visible.
Vendor& loadBkcl(const std::vector<std::string>& libraries);

}  // namespace collectives
