#pragma once

#include "backends/ccl/launch_order.h"
#include "backends/ccl/staging.h"
#include "transport/group.h"

namespace collectives {

// Runs a batch of sends and receives. A library's stream does one thing at a time, so two ranks
// that gave it their transfers in different orders would deadlock. So the ranks first match each
// send with its receive by messages. Then one rank of the pair, the leader, tells the other which
// transfers to run, and both give the library just those. The leader is always the lower in one
// order of all ranks, so ranks cannot wait for each other in a cycle.
void runP2pBatch(Batch& batch, Group& group, Staging& staging, LaunchOrder& launchOrder,
                 Waiter& waiter);

}  // namespace collectives
