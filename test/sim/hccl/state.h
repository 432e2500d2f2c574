// What Synapse and HCCL know about each other. STAND_IN_RELEASE is the N of release 1.N.
#pragma once

#include "core/device.h"

namespace standin {

inline Device* acquiredCard = nullptr;

// An internal check has failed, which is final for the process.
inline bool hcclDisabled = false;

}  // namespace standin
