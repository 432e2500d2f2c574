// What libbkcl takes from libxpurt besides its public functions.
#pragma once

#include "core/device.h"
#include "xpu/runtime.h"

#pragma GCC visibility push(default)
namespace standin {

// The calling thread's card.
Device& currentCard();

// A stream of that card; null means its default stream.
Stream& currentStream(XPUStream stream);

// When a wait that starts now runs out, by BKCL_TIMEOUT.
Deadline bkclDeadline();

}  // namespace standin
#pragma GCC visibility pop
