#pragma once

#include <vector>

#include "runtime/waiter.h"
#include "transport/group.h"
#include "util/file_descriptor.h"

namespace collectives {

// Collective. Makes fresh connections between each two of `ranks`, for traffic that must not share
// the mesh: Unix sockets within a host, and TCP between hosts. Ranks of one list give the same
// list, and a rank that wants no connections gives an empty one. The sockets are in the list's
// order.
//
// The ends prove themselves with random tokens that they have exchanged over the mesh, whose own
// links were proved with the job's secret. Nothing listens once this has returned.
std::vector<FileDescriptor> connectPeers(Group& group, const std::vector<int>& ranks,
                                         Waiter& waiter);

}  // namespace collectives
