// What Synapse and HCCL know about each other. STAND_IN_RELEASE is the N of release 1.N.
#pragma once

#include <atomic>

#include "core/device.h"
#include "core/signals.h"

namespace standin {

inline Device* acquiredCard = nullptr;

// An internal check has failed, which is final for the process.
inline bool hcclDisabled = false;

// A signal has come while a card was acquired. Synapse takes any for a crash, and stops for good.
inline std::atomic<bool> terminated{false};

// The real library does this as it loads. Nothing promises that it will not as it starts.
inline void installHandlers() {
  takeSignals([] {
    if (acquiredCard) terminated = true;
  });
}

}  // namespace standin
