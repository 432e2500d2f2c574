// The mismatch check for collectives, over the group's letters.
#pragma once

#include "core/call.h"
#include "transport/group.h"

namespace collectives {

// Returns once every rank has arrived with the same call, and says whether all of them passed
// `wish`. Otherwise does as throwMismatch.
bool agree(Group& group, const Call& call, bool wish, Waiter& waiter);

// Collective, once all ranks know that their calls differ. Throws the same Recoverable on each.
[[noreturn]] void throwMismatch(Group& group, const Call& call, Waiter& waiter);

// The call in words, with the reason if it was refused.
std::string describeCall(const Call& call, int ranks);

}  // namespace collectives
