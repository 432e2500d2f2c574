// The check that all ranks have made the same collective call, before any of them writes a result.
// The cpu backend compares signatures in shared memory instead, and uses only `throwMismatch`.
#pragma once

#include "core/call.h"
#include "transport/group.h"

namespace collectives {

// Collective. Returns once every rank has arrived with the same call, or else does as
// `throwMismatch`. The result is the logical and of the ranks' `flag`, which saves a second
// exchange.
bool checkConsistency(Group& group, const Call& call, bool flag, Waiter& waiter);

// Collective, for when all ranks know that their calls differ. It throws the same Recoverable on
// each, which lists the calls.
[[noreturn]] void throwMismatch(Group& group, const Call& call, Waiter& waiter);

// Puts the call in words, with the reason if it was refused.
std::string describeCall(const Call& call, int ranks);

}  // namespace collectives
