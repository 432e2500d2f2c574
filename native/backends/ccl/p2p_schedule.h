#pragma once

#include "backends/ccl/launch_order.h"
#include "backends/ccl/staging.h"
#include "transport/group.h"

namespace collectives {

// Runs a batch of sends and receives. A library's stream does one thing at a time, so two ranks
// that gave it their transfers in different orders would wait for each other for ever. Instead,
// once a send and its receive have been matched by letter, one of the two ranks invites the other,
// and both give the library just those. Invitations go one way through an order of the ranks, so
// no circle can form.
void runP2pBatch(Batch& batch, Group& group, Staging& staging, LaunchOrder& launchOrder,
                 Waiter& waiter);

}  // namespace collectives
