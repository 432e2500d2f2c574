#include "backends/known_answers.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

namespace collectives {
namespace {

// At most kMaxAddends ranks give more than zero to one element of a float sum or average.
constexpr int kAddendBits = 3;
constexpr int kMaxAddends = 1 << kAddendBits;

// This is the finaliser of SplitMix64.
uint64_t scramble(int rank, size_t index) {
  uint64_t bits = (static_cast<uint64_t>(rank + 1) << 32U) + index + 1;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

// These return the number in the lowest `width` bits.
uint64_t lowUnsigned(uint64_t bits, int width) { return bits << (64 - width) >> (64 - width); }
int64_t lowSigned(uint64_t bits, int width) {
  return static_cast<int64_t>(bits << (64 - width)) >> (64 - width);
}

// Returns one rank's element as a whole number, in two's complement.
uint64_t operand(const KnownReduction& reduction, int rank, size_t index) {
  const DTypeInfo& dtype = infoOf(reduction.dtype);
  const ReduceOp op = reduction.op;
  const uint64_t bits = scramble(rank, index);
  if (dtype.kind != NumberKind::Float) {
    // Integers use their full width, so they overflow, and would not survive a trip through a
    // float. An even factor on each of many ranks would wrap every product to zero.
    uint64_t value = op == ReduceOp::Prod ? bits | 1U : bits;
    // Many ranks' arbitrary bits would give all zeros or all ones, so only two give any at a time.
    const bool isNeutral = (rank + index) % reduction.size >= 2;
    if (isNeutral && (op == ReduceOp::And || op == ReduceOp::Or))
      value = op == ReduceOp::And ? UINT64_MAX : 0;
    const int width = 8 * dtype.bytes;
    return dtype.kind == NumberKind::Signed ? lowSigned(value, width) : lowUnsigned(value, width);
  }

  // Floats have as many digits as can be reduced exactly. The ranks that give them change from one
  // element to the next, and the other ranks give 0, or 1 and -1 in a product.
  const int precision = dtype.significandBits;
  const size_t position = (rank + kMaxAddends * index) % reduction.size;
  if (op == ReduceOp::Prod) return lowSigned(bits, position < 2 ? precision / 2 : 2) | 1;
  if (op == ReduceOp::Max || op == ReduceOp::Min) return lowSigned(bits, precision);
  if (position >= kMaxAddends) return 0;
  // A library may round an average. Its terms are positive, so that cancellation cannot magnify
  // that.
  const int width = precision - kAddendBits;
  return op == ReduceOp::Avg ? lowUnsigned(bits, width) : lowSigned(bits, width);
}

uint64_t combine(const KnownReduction& reduction, uint64_t a, uint64_t b) {
  const bool isUnsigned = infoOf(reduction.dtype).kind == NumberKind::Unsigned;
  const bool isLess = isUnsigned ? a < b : static_cast<int64_t>(a) < static_cast<int64_t>(b);
  switch (reduction.op) {
    case ReduceOp::Sum:
    case ReduceOp::Avg:
      return a + b;
    case ReduceOp::Prod:
      return a * b;
    case ReduceOp::Max:
      return isLess ? b : a;
    case ReduceOp::Min:
      return isLess ? a : b;
    case ReduceOp::And:
      return a & b;
    case ReduceOp::Or:
      return a | b;
    case ReduceOp::Xor:
      return a ^ b;
  }
  __builtin_unreachable();
}

// Returns the bits of the nearest value of a float dtype, with ties to even. `value` is in range.
uint64_t encodeFloat(const DTypeInfo& dtype, double value) {
  const int width = 8 * dtype.bytes;
  const int fractionBits = dtype.significandBits - 1;
  const int bias = (1 << (width - fractionBits - 2)) - 1;
  const int exponent = std::max(std::ilogb(value), 1 - bias);
  const auto significand =
      static_cast<uint64_t>(std::nearbyint(std::ldexp(std::abs(value), fractionBits - exponent)));
  const uint64_t sign = value < 0 ? uint64_t{1} << (width - 1) : 0;
  // The significand's leading bit adds the last 1 to the exponent field.
  return sign + (static_cast<uint64_t>(exponent + bias - 1) << fractionBits) + significand;
}

// Returns the elements `numberAt(index) / divisor`. Only floats are ever divided.
template <typename NumberAt>
std::vector<std::byte> tabulate(const KnownReduction& reduction, int divisor, NumberAt numberAt) {
  const DTypeInfo& dtype = infoOf(reduction.dtype);
  std::vector<std::byte> bytes(reduction.count * dtype.bytes);
  for (size_t index = 0; index < reduction.count; ++index) {
    uint64_t bits = numberAt(index);
    if (dtype.kind == NumberKind::Float) {
      const double value = static_cast<double>(static_cast<int64_t>(bits)) / divisor;
      // Narrower floats are divided as float32, and then rounded.
      bits = encodeFloat(dtype, dtype.bytes < sizeof(double) ? static_cast<float>(value) : value);
    }
    std::memcpy(&bytes[index * dtype.bytes], &bits, dtype.bytes);  // Hosts are little-endian.
  }
  return bytes;
}

}  // namespace

std::vector<std::byte> KnownReduction::input(int rank) const {
  return tabulate(*this, 1, [&](size_t index) { return operand(*this, rank, index); });
}

std::vector<std::byte> KnownReduction::answer() const {
  return tabulate(*this, op == ReduceOp::Avg ? size : 1, [&](size_t index) {
    uint64_t total = operand(*this, 0, index);
    for (int rank = 1; rank < size; ++rank)
      total = combine(*this, total, operand(*this, rank, index));
    return total;
  });
}

int toleranceOf(ReduceOp op, int size) {
  const bool isPowerOfTwo = (size & (size - 1)) == 0;
  return op == ReduceOp::Avg && !isPowerOfTwo ? std::min(size, kMaxAddends) + 2 : 0;
}

std::vector<std::byte> knownBytes(int rank, size_t count) {
  std::vector<std::byte> bytes(count);
  for (size_t index = 0; index < count; ++index) {
    bytes[index] = static_cast<std::byte>(scramble(rank, index));
  }
  return bytes;
}

}  // namespace collectives
