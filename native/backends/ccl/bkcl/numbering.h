// Which number the XPU runtime gives a card. It follows the smi tool's order unless told otherwise,
// as it is by CUDA_DEVICE_ORDER=OAM_ID.
#pragma once

#include "backends/ccl/bkcl/sdk.h"
#include "backends/ccl/vendor.h"

namespace collectives::bkcl {

// Returns the number of the card at `card.busId`, or `card.number` if that cannot be checked. It
// changes the thread's current device, so call it only on a thread of our own.
int runtimeNumberOf(const Sdk& sdk, const CardId& card);

}  // namespace collectives::bkcl
