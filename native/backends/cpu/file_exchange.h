// Passes the descriptors of shared memory between ranks.
//
// Linux limits the descriptors in flight between all of a user's processes to `ulimit -n`, unless
// the user is root. So a rank has only one in flight at a time, and waits for its receipt.
#pragma once

#include <vector>

#include "transport/group.h"
#include "transport/shared_file.h"

namespace collectives::cpu {

// Collective. Gives every rank the file of rank 0.
SharedFile broadcastFile(Group& group, const SharedFile& file, Waiter& waiter);

// Collective. Gives every rank the files of the others, by rank.
std::vector<SharedFile> allgatherFiles(Group& group, const SharedFile& file, Waiter& waiter);

}  // namespace collectives::cpu
