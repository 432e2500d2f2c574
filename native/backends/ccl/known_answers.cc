#include "backends/ccl/known_answers.h"

#include <array>
#include <cstdint>
#include <cstring>

#include "kernels/reduce.h"

namespace collectives {
namespace {

template <typename To, typename From>
To bitsOf(From value) {
  To bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

// `value` is zero, or a normal number that the dtype holds exactly.
uint64_t encode(DType dtype, double value) {
  const auto single = bitsOf<uint32_t>(static_cast<float>(value));
  switch (dtype) {
    case DType::Float64:
      return bitsOf<uint64_t>(value);
    case DType::Float32:
      return single;
    case DType::Bfloat16:
      return single >> 16U;
    case DType::Float16:
      return value == 0
                 ? 0
                 : (single >> 31U << 15U) | (((single & 0x7fffffffU) >> 13U) - (112U << 10U));
    default:
      return static_cast<uint64_t>(value);
  }
}

// The first or second operand of an element.
uint64_t operand(DType dtype, size_t index, size_t which) {
  uint64_t noise = (2 * index + which + 1) * 0x9e3779b97f4a7c15U;
  noise ^= noise >> 31U;
  // Full-width integers are negative, overflow, and do not survive a trip through float32.
  if (!isFloat(dtype)) return noise;
  const double small = static_cast<double>(noise % 7 + 1) * ((noise & 0x100U) != 0 ? -1 : 1);
  // Too many digits for the next narrower type.
  const double wide =
      dtype == DType::Float64 ? (1U << 30U) + 1 : (dtype == DType::Float32 ? 4097 : 1);
  return encode(dtype, which == 0 ? small * wide : small);
}

}  // namespace

// Two ranks give each element an operand. The others give what changes nothing.
std::vector<std::byte> knownInput(DType dtype, ReduceOp op, int rank, int size) {
  std::vector<std::byte> bytes(kSelfCheckCount * sizeOf(dtype));
  for (size_t index = 0; index < kSelfCheckCount; ++index) {
    const size_t which = (rank + index) % size;
    const bool repeats = op == ReduceOp::Max || op == ReduceOp::Min;
    const uint64_t neutral =
        repeats ? operand(dtype, index, 0) : encode(dtype, op == ReduceOp::Prod ? 1 : 0);
    const uint64_t bits = which < 2 ? operand(dtype, index, which) : neutral;
    std::memcpy(&bytes[index * sizeOf(dtype)], &bits, sizeOf(dtype));  // hosts are little-endian
  }
  return bytes;
}

std::vector<std::byte> knownAnswer(DType dtype, ReduceOp op, int size) {
  std::vector<std::vector<std::byte>> inputs(size);
  std::vector<const std::byte*> sources(size);
  for (int rank = 0; rank < size; ++rank) {
    inputs[rank] = knownInput(dtype, op, rank, size);
    sources[rank] = inputs[rank].data();
  }
  std::vector<std::byte> answer(inputs.front().size());
  std::byte* target = answer.data();
  reduceKernelFor(dtype, op)(sources.data(), sources.size(), &target, 1, kSelfCheckCount);
  return answer;
}

std::vector<std::byte> fragileWords(int rank) {
  const std::array<uint32_t, 6> words{0x7f800001U, 0xffa00000U, 0x00000001U,
                                      0x80000000U, 0xffffffffU, static_cast<uint32_t>(rank)};
  const auto* bytes = reinterpret_cast<const std::byte*>(words.data());
  return {bytes, bytes + sizeof words};
}

}  // namespace collectives
