// Reductions whose answers are known without the kernels or a library. The self-check tests a
// library with them, and the bench and selftest commands test a whole job.
#pragma once

#include <cstddef>
#include <vector>

#include "core/types.h"

namespace collectives {

// A reduction of `count` elements over `size` ranks. No partial result of it is rounded, so its
// answer has the same bits in any order of reduction.
struct KnownReduction {
  DType dtype;
  ReduceOp op;
  int size;
  size_t count;

  std::vector<std::byte> input(int rank) const;
  std::vector<std::byte> answer() const;
};

// Returns by how many units in the last place a library may miss the answer. Only an average can: a
// library may multiply by 1/size, before or after it sums, which is exact only for a power of two.
int toleranceOf(ReduceOp op, int size);

// Returns arbitrary bytes that differ on every rank, for collectives that only move data.
std::vector<std::byte> knownBytes(int rank, size_t count);

}  // namespace collectives
