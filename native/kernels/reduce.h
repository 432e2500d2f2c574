// Vectorised folds, chosen for this CPU at run time.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "core/types.h"

namespace collectives {

// Folds element i of sources 0, 1, 2, ... in that order, and writes the result to element i of
// every target, in one pass. There is at least one of each. Pointers need no alignment. A target
// may be exactly a source, but overlaps nothing in part. `avg` divides by `sourceCount`.
using ReduceKernel = void (*)(const std::byte* const* sources, size_t sourceCount,
                              std::byte* const* targets, size_t targetCount, size_t count);

// Null for the average of integers.
ReduceKernel reduceKernelFor(DType dtype, ReduceOp op);

// The kernels behind reduceKernelFor: the best for this CPU, or COLLECTIVES_INTERNAL_KERNELS.
std::string activeKernelSet();

// Those that this CPU can run, best first.
std::vector<std::string> supportedKernelSets();

}  // namespace collectives
