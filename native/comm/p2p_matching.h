// The mismatch check for sends and receives, which pair off first in, first out.
#pragma once

#include <list>
#include <vector>

#include "core/call.h"
#include "core/signature.h"
#include "transport/group.h"

namespace collectives {

// The unfinished transfers of a batch with one peer in one direction, in order.
using P2pQueue = std::list<Transfer*>;

// Leaves out those of `rank` with itself.
std::vector<P2pQueue> p2pQueuesOf(Batch& batch, int rank);

// Equal for a send and a receive that agree.
Signature p2pSignatureOf(const Call& call);

void sendSignature(Group& group, const Transfer& transfer);

// Whether the peer's terms for this transfer have come. If they differ, its error is set.
// A refused transfer does not ask: it has been rejected already, and must hold nothing up.
bool matchSignature(Group& group, Transfer& transfer);

// Pairs the transfers of `rank` with itself as (send, receive), and sets the errors of the rest.
std::vector<std::pair<Transfer*, Transfer*>> pairWithSelf(Batch& batch, int rank);

}  // namespace collectives
