// The user's Open MPI or MPICH-family library, as a vendor with no devices. MPI is called only on
// the shared thread, since a library need not support more than one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// Loads the one library in the list, without starting MPI. Later calls return the same vendor.
Vendor& loadMpi(const std::vector<std::string>& libraries);

// Starts MPI, and returns how many ranks it has. Call it as shareThroughMpi is called.
int mpiWorldSize();

// For ranks that have no other rendezvous: starts MPI, checks that it agrees on `rank` and `size`,
// and gives every rank the text of rank 0, of up to 4 KiB. Call it after loadMpi, on the thread
// that makes all MPI calls. `pause` is called between polls, and may throw to give up.
std::string shareThroughMpi(const std::string& fromRankZero, int rank, int size,
                            const std::function<void()>& pause);

}  // namespace collectives
