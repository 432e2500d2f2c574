// Intel Gaudi cards, through Synapse and HCCL.
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// `libraries` is the path of libSynapse.so. Cards are numbered by module id.
Vendor& loadHccl(const std::vector<std::string>& libraries);

}  // namespace collectives
