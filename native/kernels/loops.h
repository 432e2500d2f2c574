// The loop that every fold shares, and a kernel set's table of them.
#pragma once

#include "kernels/arithmetic.h"
#include "kernels/kernel_set.h"
#include "kernels/vector.h"

namespace collectives {
namespace {

// A span is what one step of the loop covers of each array. This one is some whole vectors.
template <size_t kCount>
struct Whole {
  static constexpr size_t kVectors = kCount;

  template <typename Format>
  COLLECTIVES_INLINE typename Format::Value load(const std::byte* from) const {
    return Format::load(from);
  }

  COLLECTIVES_INLINE void store(std::byte* to, Bits bits) const { writeUnaligned(to, bits); }
};

// Less than a vector, with no loop and no byte touched beyond it: its first and last Piece, which
// may overlap, share one vector. Elements that are there twice get the same result twice.
template <size_t kElementBytes>
struct Part {
  static constexpr size_t kVectors = 1;
  size_t bytes;

  template <typename Format>
  COLLECTIVES_INLINE typename Format::Value load(const std::byte* from) const {
    const Bits bits = gather(from);
    return Format::load(reinterpret_cast<const std::byte*>(&bits));
  }

  COLLECTIVES_INLINE Bits gather(const std::byte* from) const {
#if COLLECTIVES_VECTOR_BYTES == 32
    if (bytes > 16) {
      const auto first = ends<uint64_t>(from, 16), last = ends<uint64_t>(from + bytes - 16, 16);
      return Bits{first[0], first[1], last[0], last[1]};
    }
#endif
    if (holds<uint64_t>()) return ends<uint64_t>(from, bytes);
    if (holds<uint32_t>()) return ends<uint32_t>(from, bytes);
    if (holds<uint16_t>()) return ends<uint16_t>(from, bytes);
    return ends<uint8_t>(from, bytes);
  }

  COLLECTIVES_INLINE void store(std::byte* to, Bits bits) const {
#if COLLECTIVES_VECTOR_BYTES == 32
    if (bytes > 16) {
      storeEnds<uint64_t>(to, 16, bits[0], bits[1]);
      return storeEnds<uint64_t>(to + bytes - 16, 16, bits[2], bits[3]);
    }
#endif
    if (holds<uint64_t>()) return storeEnds<uint64_t>(to, bytes, bits[0], bits[1]);
    if (holds<uint32_t>()) return storeEnds<uint32_t>(to, bytes, bits[0], bits[1]);
    if (holds<uint16_t>()) return storeEnds<uint16_t>(to, bytes, bits[0], bits[1]);
    storeEnds<uint8_t>(to, bytes, bits[0], bits[1]);
  }

  template <typename Piece>
  COLLECTIVES_INLINE bool holds() const {
    return kElementBytes >= sizeof(Piece) || bytes >= sizeof(Piece);
  }

  template <typename Piece>
  static COLLECTIVES_INLINE Bits ends(const std::byte* from, size_t length) {
    return Bits{readUnaligned<Piece>(from), readUnaligned<Piece>(from + length - sizeof(Piece))};
  }

  template <typename Piece>
  static COLLECTIVES_INLINE void storeEnds(std::byte* to, size_t length, Piece first, Piece last) {
    writeUnaligned(to, first);
    writeUnaligned(to + length - sizeof(Piece), last);
  }
};

struct Arrays {
  const std::byte* const* sources;
  size_t sourceCount;
  std::byte* const* targets;
  size_t targetCount;
};

// Every source is read before any target is written, since a target may be a source.
template <typename Format, typename Rule, typename Span, typename Finish>
COLLECTIVES_INLINE void foldSpan(const Arrays& arrays, size_t offset, Span span,
                                 const Finish& finish) {
  typename Format::Value values[Span::kVectors];
  const std::byte* from = arrays.sources[0] + offset;
  for (size_t i = 0; i < Span::kVectors; ++i) {
    values[i] = span.template load<Format>(from + i * kVectorBytes);
  }
  for (size_t source = 1; source < arrays.sourceCount; ++source) {
    from = arrays.sources[source] + offset;
    for (size_t i = 0; i < Span::kVectors; ++i) {
      values[i] = combine<Rule>(values[i], span.template load<Format>(from + i * kVectorBytes));
    }
  }

  Bits results[Span::kVectors];
  for (size_t i = 0; i < Span::kVectors; ++i) results[i] = Format::pack(finish(values[i]));
  size_t target = 0;
  do {
    std::byte* to = arrays.targets[target] + offset;
    for (size_t i = 0; i < Span::kVectors; ++i) span.store(to + i * kVectorBytes, results[i]);
  } while (++target < arrays.targetCount);
}

template <typename Format, typename Rule, typename Finish = Keep>
void fold(const std::byte* const* sources, size_t sourceCount, std::byte* const* targets,
          size_t targetCount, size_t count) {
  // Enough to hide the loops over sources and targets, and few enough to stay in registers.
  constexpr size_t kUnroll = 4;
  const Arrays arrays{sources, sourceCount, targets, targetCount};
  const Finish finish(sourceCount);
  const size_t bytes = count * Format::kElementBytes;
  size_t offset = 0;
  for (; offset + kUnroll * kVectorBytes <= bytes; offset += kUnroll * kVectorBytes) {
    foldSpan<Format, Rule>(arrays, offset, Whole<kUnroll>{}, finish);
  }
  for (; offset + kVectorBytes <= bytes; offset += kVectorBytes) {
    foldSpan<Format, Rule>(arrays, offset, Whole<1>{}, finish);
  }
  if (offset < bytes) {
    foldSpan<Format, Rule>(arrays, offset, Part<Format::kElementBytes>{bytes - offset}, finish);
  }
}

// In the order of Op.
using FoldsByOp = std::array<Fold, kOpCount>;

// Unsigned arithmetic wraps, and gives a signed integer's bits too.
template <typename Lane, typename Unsigned = Lane>
constexpr FoldsByOp kIntegerFolds = {fold<Plain<Unsigned>, Add>, fold<Plain<Unsigned>, Multiply>,
                                     fold<Plain<Lane>, Greater>, fold<Plain<Lane>, Lesser>,
                                     nullptr};

template <typename Format, int kMantissaBits, int kNans = (1 << kMantissaBits) - 1>
constexpr FoldsByOp kNarrowFloatFolds = {
    fold<Format, Add>, fold<Format, Multiply>, fold<SortKey<-kNans>, Greater>,
    fold<SortKey<kNans>, Lesser>, fold<Format, Add, Average<float>>};

template <typename Lane>
constexpr FoldsByOp kFloatFolds = {fold<Plain<Lane>, Add>, fold<Plain<Lane>, Multiply>,
                                   fold<Plain<Lane>, FloatMax>, fold<Plain<Lane>, FloatMin>,
                                   fold<Plain<Lane>, Add, Average<Lane>>};

// In the order of DType. Each set brings the Float16 format that its instructions allow.
template <typename Float16>
constexpr std::array<FoldsByOp, kDTypeCount> kFolds = {kIntegerFolds<int8_t, uint8_t>,
                                                       kIntegerFolds<uint8_t>,
                                                       kIntegerFolds<int16_t, uint16_t>,
                                                       kIntegerFolds<uint16_t>,
                                                       kIntegerFolds<int32_t, uint32_t>,
                                                       kIntegerFolds<uint32_t>,
                                                       kIntegerFolds<int64_t, uint64_t>,
                                                       kIntegerFolds<uint64_t>,
                                                       kNarrowFloatFolds<Float16, 10>,
                                                       kNarrowFloatFolds<Bfloat16, 7>,
                                                       kFloatFolds<float>,
                                                       kFloatFolds<double>};

}  // namespace
}  // namespace collectives
