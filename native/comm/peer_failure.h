// How a rank leaves, and what its leaving means for the others.
#pragma once

#include <optional>

#include "comm/sequence_counters.h"
#include "transport/group.h"

namespace collectives {

// Tells each peer how far this rank got and, unless it is merely closing, why it stops.
void sendShutdownNotice(const Group& group, const SequenceCounters& counters, const Error& cause);

struct PeerFailure {
  Error error;
  bool sparesRunningCall = false;  // those that have gone had done their part in it
};

// Why this rank cannot go on without those that have gone, if it cannot.
std::optional<PeerFailure> failureFromDepartures(const Group& group,
                                                 const SequenceCounters& counters);

}  // namespace collectives
