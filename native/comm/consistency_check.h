// What ranks are told when the consistency check finds that their calls differ. The check itself
// is in run_check.h, and in the cpu backend's engine.
#pragma once

#include "core/call.h"
#include "transport/group.h"

namespace collectives {

// Collective, for when all ranks know that their calls differ. It throws the same Recoverable on
// each, which lists the calls.
[[noreturn]] void throwMismatch(Group& group, const Call& call, Waiter& waiter);

// Puts the call in words, with the reason if it was refused.
std::string describeCall(const Call& call, int ranks);

}  // namespace collectives
