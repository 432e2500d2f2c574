// One BKCL communicator.
#pragma once

#include <memory>

#include "backends/ccl/bkcl/device.h"
#include "backends/ccl/vendor.h"

namespace collectives::bkcl {

// Collective. The calling thread becomes the communicator's own.
std::unique_ptr<Collectives> openCommunicator(const KunlunDevice& device, const ConnectInfo& info);

}  // namespace collectives::bkcl
