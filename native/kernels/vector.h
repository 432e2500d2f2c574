// Vectors as wide as one kernel set's registers. The set defines COLLECTIVES_VECTOR_BYTES first.
//
// This header and those built on it are compiled once for each set. All that they define has
// internal linkage, or the linker could give one set's code to another, whose CPU cannot run it.
#pragma once

#include <cstddef>
#include <cstdint>

// A call inside a loop would spill every vector to memory.
#define COLLECTIVES_INLINE inline __attribute__((always_inline))

namespace collectives {
namespace {

template <typename Lane>
struct VectorOf {
  typedef Lane Type __attribute__((vector_size(COLLECTIVES_VECTOR_BYTES)));
};

template <typename Lane>
using Vector = typename VectorOf<Lane>::Type;

// A vector as it lies in an array, whatever its lanes mean.
using Bits = Vector<uint64_t>;

// One vector of 16-bit floats, widened. Which lane goes where is up to whoever narrows it again.
struct FloatPair {
  Vector<float> first, second;
};

template <typename To, typename From>
COLLECTIVES_INLINE To as(From vector) {
  return reinterpret_cast<To>(vector);
}

// Not memcpy, which GCC turns into moves of 128-bit integers that pass through the stack.
template <typename Value>
struct __attribute__((packed, may_alias)) Unaligned {
  Value value;
};

template <typename Value>
COLLECTIVES_INLINE Value readUnaligned(const std::byte* from) {
  return reinterpret_cast<const Unaligned<Value>*>(from)->value;
}

template <typename Value>
COLLECTIVES_INLINE void writeUnaligned(std::byte* to, Value value) {
  reinterpret_cast<Unaligned<Value>*>(to)->value = value;
}

}  // namespace
}  // namespace collectives
