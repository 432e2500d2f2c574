// What each op does to each dtype, one vector at a time.
//
// A format turns bytes into the Value that is reduced (`load`), and back (`pack`).
// A rule combines two Values.
#pragma once

#include "kernels/vector.h"

namespace collectives {
namespace {

template <typename Lane>
struct Plain {
  using Value = Vector<Lane>;
  static constexpr size_t kElementBytes = sizeof(Lane);

  static COLLECTIVES_INLINE Value load(const std::byte* from) { return readUnaligned<Value>(from); }
  static COLLECTIVES_INLINE Bits pack(Value value) { return as<Bits>(value); }
};

// Even and odd elements stay in their 32-bit lane, which saves every shuffle.
struct Bfloat16 {
  using Value = FloatPair;
  using Words = Vector<uint32_t>;
  static constexpr size_t kElementBytes = 2;
  static constexpr uint32_t kUpper = 0xffff0000;

  static COLLECTIVES_INLINE Value load(const std::byte* from) {
    const auto words = readUnaligned<Words>(from);
    return {as<Vector<float>>(words << 16), as<Vector<float>>(words & kUpper)};
  }

  static COLLECTIVES_INLINE Bits pack(Value value) {
    return as<Bits>((rounded(value.first) >> 16) | (rounded(value.second) & kUpper));
  }

  // No carry spoils a NaN: one that was loaded, or that the CPU made, has a lower half of zero.
  static COLLECTIVES_INLINE Words rounded(Vector<float> value) {
    const auto words = as<Words>(value);
    return words + 0x7fff + ((words >> 16) & 1);
  }
};

struct Add {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return a + b;
  }
};

struct Multiply {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return a * b;
  }

#ifdef __x86_64__
  // x86 cannot multiply bytes, and compilers make up for that with slow shuffles.
  static COLLECTIVES_INLINE Vector<uint8_t> combine(Vector<uint8_t> a, Vector<uint8_t> b) {
    const auto x = as<Vector<uint16_t>>(a), y = as<Vector<uint16_t>>(b);
    return as<Vector<uint8_t>>(((x * y) & 0x00ff) | ((x >> 8) * (y & 0xff00)));
  }
#endif
};

struct BitwiseAnd {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return a & b;
  }
};

struct BitwiseOr {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return a | b;
  }
};

struct BitwiseXor {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return a ^ b;
  }
};

struct Greater {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return a > b ? a : b;
  }
};

struct Lesser {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return a < b ? a : b;
  }
};

// Math.min. The two orders of comparing differ only for unlike zeros or a NaN. Then one gives `a`
// and the other `b`, and those bits together are -0 or a NaN.
struct FloatMin {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    return as<Value>(as<Bits>(Lesser::combine(a, b)) | as<Bits>(Lesser::combine(b, a)));
  }
};

// Math.max, likewise. Subtracting the bits that differ turns that -0 into +0, and keeps the rest.
struct FloatMax {
  template <typename Value>
  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    const auto x = as<Bits>(Greater::combine(a, b)), y = as<Bits>(Greater::combine(b, a));
    return as<Value>(x | y) - as<Value>(x ^ y);
  }
};

// Math.max of 16-bit floats, with no widening. As unsigned integers they run from +0 up to the
// positive NaNs, then from -0 down to the negative NaNs. So the greater integer wins, unless it is
// a negative number.
template <uint16_t kInfinity>
struct NarrowMax {
  using Value = Vector<uint16_t>;

  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    const Value greater = Greater::combine(a, b);
    const auto wins = as<Vector<int16_t>>(greater) > static_cast<int16_t>(kInfinity | 0x8000);
    return wins ? greater : Lesser::combine(a, b);
  }
};

// Math.min, likewise: as signed integers, the negative floats come first.
template <uint16_t kInfinity>
struct NarrowMin {
  using Value = Vector<int16_t>;

  static COLLECTIVES_INLINE Value combine(Value a, Value b) {
    const Value greater = Greater::combine(a, b);
    return as<Vector<uint16_t>>(greater) > kInfinity ? greater : Lesser::combine(a, b);
  }
};

template <typename Rule, typename Value>
COLLECTIVES_INLINE Value combine(Value a, Value b) {
  return Rule::combine(a, b);
}

template <typename Rule>
COLLECTIVES_INLINE FloatPair combine(FloatPair a, FloatPair b) {
  return {Rule::combine(a.first, b.first), Rule::combine(a.second, b.second)};
}

// The last step of a reduction, which only an average needs.
struct Keep {
  COLLECTIVES_INLINE explicit Keep(size_t /*sourceCount*/) {}

  template <typename Value>
  COLLECTIVES_INLINE Value operator()(Value value) const {
    return value;
  }
};

// Dividing is slow, and the reciprocal of a power of two gives the same bits.
template <typename Lane>
class Average {
 public:
  COLLECTIVES_INLINE explicit Average(size_t sourceCount)
      : multiplies_((sourceCount & (sourceCount - 1)) == 0) {
    const auto count = static_cast<Lane>(static_cast<int64_t>(sourceCount));
    operand_ = Vector<Lane>{} + (multiplies_ ? 1 / count : count);
  }

  COLLECTIVES_INLINE Vector<Lane> operator()(Vector<Lane> sum) const {
    return multiplies_ ? sum * operand_ : sum / operand_;
  }

  COLLECTIVES_INLINE FloatPair operator()(FloatPair sum) const {
    return {(*this)(sum.first), (*this)(sum.second)};
  }

 private:
  bool multiplies_;
  Vector<Lane> operand_;
};

}  // namespace
}  // namespace collectives
