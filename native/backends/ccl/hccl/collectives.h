// One HCCL communicator.
#pragma once

#include <memory>

#include "backends/ccl/hccl/device.h"
#include "backends/ccl/vendor.h"

namespace collectives::hccl {

// Blocks until every rank has called it.
std::unique_ptr<Collectives> openCommunicator(GaudiDevice& device, const UniqueId& id, int rank,
                                              int size);

}  // namespace collectives::hccl
