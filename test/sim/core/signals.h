// The signal handlers that the vendors' libraries install, without asking the program.
#pragma once

#include <cstddef>

namespace standin {

// Takes every signal that ends a process. The handler calls `onSignal`, and if that returns, calls
// the earlier handler directly, as Synapse's logger does.
void takeSignals(void (*onSignal)());

// How many signals have that handler now.
size_t signalsTaken();

}  // namespace standin
