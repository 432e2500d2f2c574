// Intel Gaudi cards, through Synapse and HCCL.
//
// The library is loaded on the JavaScript thread. HCCL must always be called from one thread, so
// CclBackend runs every communicator on the shared thread, where no call may block.
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// `libraries` is the path of libSynapse.so. Cards are numbered by module id.
Vendor& loadHccl(const std::vector<std::string>& libraries);

}  // namespace collectives
