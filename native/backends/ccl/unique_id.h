// Both vendors start a communicator from an id that one rank makes and all must hold.
#pragma once

#include <functional>
#include <string>

#include "backends/ccl/vendor.h"

namespace collectives {

// Collective. Rank 0 calls `make`, and every rank gets its bytes. If it throws, every rank throws,
// so that none enters the library to wait for a rank that will not come.
std::string shareUniqueId(const ConnectInfo& info, const std::function<std::string()>& make);

}  // namespace collectives
