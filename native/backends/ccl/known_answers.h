// Inputs whose reduction is exact in any order, at any job size, and with any rounding.
#pragma once

#include <cstddef>
#include <vector>

#include "core/types.h"

namespace collectives {

// Odd, and long enough to reach a library's vector code, where some have been wrong.
constexpr size_t kSelfCheckCount = 259;

// What `rank` contributes.
std::vector<std::byte> knownInput(DType dtype, ReduceOp op, int rank, int size);

std::vector<std::byte> knownAnswer(DType dtype, ReduceOp op, int size);

// Words that arithmetic would not leave alone: signalling NaNs, subnormals and minus zero.
std::vector<std::byte> fragileWords(int rank);

}  // namespace collectives
