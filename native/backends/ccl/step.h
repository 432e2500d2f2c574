#pragma once

#include <cstddef>
#include <cstdint>

#include "core/pieces.h"
#include "core/types.h"

namespace collectives {

// How a reduction is computed. Whatever only moves data counts as Native.
enum class Method : uint8_t {
  Native,    // by the library
  Composed,  // the library moves a slice to each rank, which reduces it on the host
  // An average. The library sums a slice for each rank, which divides it on the host.
  SummedSlices,
};

// One collective on memory that the library can use. Its blocks lie end to end, and are whole words
// unless it is a native reduction. Its addresses obey the rules of Request.
struct Step {
  CollectiveType collective;
  DType dtype;
  ReduceOp op;
  Method method;
  int root;
  std::byte* input;
  std::byte* output;
  size_t bytes;  // of one block
  const Pieces* pieces = nullptr;
};

}  // namespace collectives
