// The loop that all kernels share, and the choice of its format and rule for each dtype and op.
#pragma once

#include "kernels/arithmetic.h"
#include "kernels/kernel_set.h"
#include "kernels/spans.h"
#include "kernels/vector.h"

namespace collectives {
namespace {

// Any number of arrays. Their addresses are read again at each step, so the steps are long.
struct ManyArrays {
  static constexpr size_t kUnroll = 4;
  const std::byte* const* sources;
  size_t sourceCount;
  std::byte* const* targets;
  size_t targetCount;

  COLLECTIVES_INLINE const std::byte* source(size_t index) const { return sources[index]; }
  COLLECTIVES_INLINE std::byte* target(size_t index) const { return targets[index]; }
};

// Two sources and one or two targets, whose addresses stay in registers.
struct FewArrays {
  static constexpr size_t kUnroll = 2;
  static constexpr size_t sourceCount = 2;
  const std::byte *firstSource, *lastSource;
  std::byte *firstTarget, *lastTarget;
  size_t targetCount;

  COLLECTIVES_INLINE const std::byte* source(size_t index) const {
    return index == 0 ? firstSource : lastSource;
  }
  COLLECTIVES_INLINE std::byte* target(size_t index) const {
    return index == 0 ? firstTarget : lastTarget;
  }
};

// Every source is read before any target is written, since a target may be a source.
template <typename Format, typename Rule, typename Arrays, typename Span, typename Finish>
COLLECTIVES_INLINE void reduceSpan(const Arrays& arrays, size_t offset, Span span,
                                   const Finish& finish) {
  typename Format::Value values[Span::kVectors];
  const std::byte* from = arrays.source(0) + offset;
  for (size_t i = 0; i < Span::kVectors; ++i) {
    values[i] = span.template load<Format>(from + i * sizeof(Bits));
  }
  for (size_t source = 1; source < arrays.sourceCount; ++source) {
    from = arrays.source(source) + offset;
    for (size_t i = 0; i < Span::kVectors; ++i) {
      values[i] = combine<Rule>(values[i], span.template load<Format>(from + i * sizeof(Bits)));
    }
  }

  Bits results[Span::kVectors];
  for (size_t i = 0; i < Span::kVectors; ++i) results[i] = Format::pack(finish(values[i]));
  size_t target = 0;
  do {
    std::byte* to = arrays.target(target) + offset;
    for (size_t i = 0; i < Span::kVectors; ++i) span.store(to + i * sizeof(Bits), results[i]);
  } while (++target < arrays.targetCount);
}

template <typename Format, typename Rule, typename Finish, typename Arrays>
COLLECTIVES_INLINE void reduceArrays(const Arrays& arrays, size_t count) {
  constexpr size_t kStep = Arrays::kUnroll * sizeof(Bits);
  const Finish finish(arrays.sourceCount);
  const size_t bytes = count * Format::kElementBytes;
  size_t offset = 0;
  for (; offset < bytes / kStep * kStep; offset += kStep) {
    reduceSpan<Format, Rule>(arrays, offset, Whole<Arrays::kUnroll>{}, finish);
  }
  for (; offset + sizeof(Bits) <= bytes; offset += sizeof(Bits)) {
    reduceSpan<Format, Rule>(arrays, offset, Whole<1>{}, finish);
  }
  if (offset < bytes) {
    reduceSpan<Format, Rule>(arrays, offset, Part<Format::kElementBytes>{bytes - offset}, finish);
  }
}

template <typename Format, typename Rule, typename Finish = Keep>
void reduce(const std::byte* const* sources, size_t sourceCount, std::byte* const* targets,
            size_t targetCount, size_t count) {
  if (sourceCount == 2 && targetCount <= 2) {
    const FewArrays few{sources[0], sources[1], targets[0], targets[targetCount - 1], targetCount};
    reduceArrays<Format, Rule, Finish>(few, count);
  } else {
    reduceArrays<Format, Rule, Finish>(ManyArrays{sources, sourceCount, targets, targetCount},
                                       count);
  }
}

// These list their kernels in the order of ReduceOp.

// Unsigned arithmetic wraps, and gives a signed integer's bits too.
template <typename Lane, typename Unsigned = Lane>
constexpr KernelsByOp kIntegerKernels = {reduce<Plain<Unsigned>, Add>,
                                         reduce<Plain<Unsigned>, Multiply>,
                                         reduce<Plain<Lane>, Greater>,
                                         reduce<Plain<Lane>, Lesser>,
                                         nullptr,
                                         reduce<Plain<Unsigned>, BitwiseAnd>,
                                         reduce<Plain<Unsigned>, BitwiseOr>,
                                         reduce<Plain<Unsigned>, BitwiseXor>};

template <typename Format, uint16_t kInfinity>
constexpr KernelsByOp kNarrowFloatKernels = {
    reduce<Format, Add>, reduce<Format, Multiply>, reduce<Plain<uint16_t>, NarrowMax<kInfinity>>,
    reduce<Plain<int16_t>, NarrowMin<kInfinity>>, reduce<Format, Add, Average<float>>};

template <typename Lane>
constexpr KernelsByOp kFloatKernels = {reduce<Plain<Lane>, Add>, reduce<Plain<Lane>, Multiply>,
                                       reduce<Plain<Lane>, FloatMax>, reduce<Plain<Lane>, FloatMin>,
                                       reduce<Plain<Lane>, Add, Average<Lane>>};

// Each set brings the Float16 format that its instructions allow.
template <typename Float16>
constexpr KernelsByOp kernelsFor(DType dtype) {
  switch (dtype) {
    case DType::Int8:
      return kIntegerKernels<int8_t, uint8_t>;
    case DType::Uint8:
      return kIntegerKernels<uint8_t>;
    case DType::Int16:
      return kIntegerKernels<int16_t, uint16_t>;
    case DType::Uint16:
      return kIntegerKernels<uint16_t>;
    case DType::Int32:
      return kIntegerKernels<int32_t, uint32_t>;
    case DType::Uint32:
      return kIntegerKernels<uint32_t>;
    case DType::Int64:
      return kIntegerKernels<int64_t, uint64_t>;
    case DType::Uint64:
      return kIntegerKernels<uint64_t>;
    case DType::Float16:
      return kNarrowFloatKernels<Float16, 0x7c00>;
    case DType::Bfloat16:
      return kNarrowFloatKernels<Bfloat16, 0x7f80>;
    case DType::Float32:
      return kFloatKernels<float>;
    case DType::Float64:
      return kFloatKernels<double>;
  }
  return {};
}

}  // namespace
}  // namespace collectives
