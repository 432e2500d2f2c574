#include "core/arithmetic.h"

#include <cmath>
#include <cstring>
#include <type_traits>

#include "core/process.h"

namespace standin {
namespace {

template <class To, class From>
To bitsAs(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

// A format says how an element is stored, and in which type the card computes with it.
template <class Stored, class Computed = Stored>
struct Plain {
  using Element = Stored;
  static Computed load(Stored value) { return value; }
  static Stored store(Computed value) { return static_cast<Stored>(value); }
};

struct BrainFormat {
  using Element = uint16_t;
  static float load(uint16_t bits) { return bitsAs<float>(uint32_t{bits} << 16); }
  static uint16_t store(float value) {
    const auto bits = bitsAs<uint32_t>(value);
    return std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

struct HalfFormat {
  using Element = uint16_t;
  static float load(uint16_t bits) {
    const uint32_t size = bits & 0x7fffU;
    const float special = size == 0x7c00 ? INFINITY : NAN;
    const float value = size >= 0x7c00 ? special : bitsAs<float>(size << 13) * 0x1p112F;
    return bits & 0x8000 ? -value : value;
  }
  static uint16_t store(float value) {
    if (std::isnan(value)) return 0x7e00;
    const uint32_t sign = std::signbit(value) ? 0x8000 : 0;
    const float size = std::fabs(value);
    if (size >= 65520) return sign | 0x7c00;
    if (size < 0x1p-14F) return sign | std::lrint(size * 0x1p24F);
    const uint32_t bits = bitsAs<uint32_t>(size) - (112U << 23);
    return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
  }
};

// Integers that pass through a float are right only up to 2^24.
struct IntAsFloatFormat {
  using Element = int32_t;
  static float load(int32_t value) { return static_cast<float>(value); }
  static int32_t store(float value) {
    return std::fabs(value) < 0x1p31F ? static_cast<int32_t>(value) : INT32_MIN;
  }
};

// Where overflow wraps.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <class Format>
void foldAs(Fold fold, const std::vector<const std::byte*>& inputs, std::byte* output,
            size_t count) {
  using Element = typename Format::Element;
  using Value = decltype(Format::load(Element{}));
  auto* result = reinterpret_cast<Element*>(output);
  const auto apply = [&](const std::byte* input, auto combine) {
    const auto* operand = reinterpret_cast<const Element*>(input);
    for (size_t i = 0; i < count; ++i) {
      result[i] = Format::store(combine(Format::load(result[i]), Format::load(operand[i])));
    }
  };
  std::memcpy(output, inputs.back(), count * sizeof(Element));
  for (size_t rank = inputs.size() - 1; rank-- > 0;) {
    if (fold == Fold::Least) {
      apply(inputs[rank], [](Value a, Value b) { return a < b ? a : b; });
    } else if (fold == Fold::Greatest) {
      apply(inputs[rank], [](Value a, Value b) { return a > b ? a : b; });
    } else if (fold == Fold::Multiply) {
      apply(inputs[rank], [](Wrapping<Value> a, Wrapping<Value> b) { return Value(a * b); });
    } else {
      apply(inputs[rank], [](Wrapping<Value> a, Wrapping<Value> b) { return Value(a + b); });
    }
  }
  if (fold != Fold::Mean) return;
  apply(output, [&](Value sum, Value) { return Value(sum / static_cast<Value>(inputs.size())); });
}

}  // namespace

size_t widthOf(Type type) {
  if (type == Type::Byte) return 1;
  if (type == Type::Half || type == Type::Brain) return 2;
  return type == Type::Long || type == Type::Double ? 8 : 4;
}

void foldInputs(Type type, Fold fold, const std::vector<const std::byte*>& inputs,
                std::byte* output, size_t count) {
  switch (type) {
    case Type::Byte:
      return foldAs<Plain<uint8_t, uint32_t>>(fold, inputs, output, count);
    case Type::Int:
      if (hasQuirk("lossy-int32")) return foldAs<IntAsFloatFormat>(fold, inputs, output, count);
      return foldAs<Plain<int32_t>>(fold, inputs, output, count);
    case Type::Unsigned:
      return foldAs<Plain<uint32_t>>(fold, inputs, output, count);
    case Type::Long:
      return foldAs<Plain<int64_t>>(fold, inputs, output, count);
    case Type::Half:
      return foldAs<HalfFormat>(fold, inputs, output, count);
    case Type::Brain:
      return foldAs<BrainFormat>(fold, inputs, output, count);
    case Type::Single:
      return foldAs<Plain<float>>(fold, inputs, output, count);
    case Type::Double:
      return foldAs<Plain<double>>(fold, inputs, output, count);
  }
}

}  // namespace standin
