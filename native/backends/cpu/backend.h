// backends/cpu/ runs the calls of ranks on one host, through shared memory. The communicator calls
// it on the JavaScript thread while a call is short, and on its executor after that. So any wait
// here can return false, and the call later goes on from the same point.
//
//   backend      opens the shared memory
//   engine       checks that all ranks made the same call, and picks the algorithm
//   pipeline     the algorithm for ordinary arrays
//   zero_copy    the algorithm for arrays from alloc(), which lie in the heap
//   reduce_copy  the copies and reductions that the algorithms are made of
//   p2p          sends and receives
//   segment      the layout of the shared memory
#pragma once

#include <memory>

#include "core/backend.h"

namespace collectives {

std::unique_ptr<Backend> createCpuBackend();

}  // namespace collectives
