// The consistency check for sends and receives. Between two ranks, the nth send matches the nth
// receive.
#pragma once

#include <list>
#include <vector>

#include "core/call.h"
#include "core/signature.h"
#include "transport/group.h"

namespace collectives {

// The unfinished transfers of a batch with one peer in one direction, in order.
using P2pQueue = std::list<Transfer*>;

// Returns the same signature for a send and a receive that match.
Signature p2pSignatureOf(const Call& call);

void sendSignature(Group& group, const Transfer& transfer);

// Returns whether the peer's signature for this transfer has arrived, and sets the transfer's error
// if it differs. Do not call it for a refused transfer, which has been rejected already and must
// hold nothing up.
bool matchSignature(Group& group, Transfer& transfer);

// Compares a send of `rank` to itself with its receive, and returns whether they match. If not, it
// sets their errors.
bool matchWithSelf(Transfer& send, Transfer& receive, int rank);

}  // namespace collectives
