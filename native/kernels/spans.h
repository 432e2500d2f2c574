// A span is what one step of the loop covers of each array.
#pragma once

#include "kernels/vector.h"

namespace collectives {
namespace {

// Some whole vectors.
template <size_t kCount>
struct Whole {
  static constexpr size_t kVectors = kCount;

  template <typename Format>
  COLLECTIVES_INLINE typename Format::Value load(const std::byte* from) const {
    return Format::load(from);
  }

  COLLECTIVES_INLINE void store(std::byte* to, Bits bits) const { writeUnaligned(to, bits); }
};

#if COLLECTIVES_VECTOR_BYTES == 64

// Less than a vector. A mask keeps the bytes beyond it from being touched.
template <size_t kElementBytes>
struct Part {
  static constexpr size_t kVectors = 1;
  size_t bytes;

  template <typename Format>
  COLLECTIVES_INLINE typename Format::Value load(const std::byte* from) const {
    const __m512i bits = _mm512_maskz_loadu_epi8(mask(), from);
    return Format::load(reinterpret_cast<const std::byte*>(&bits));
  }

  COLLECTIVES_INLINE void store(std::byte* to, Bits bits) const {
    _mm512_mask_storeu_epi8(to, mask(), as<__m512i>(bits));
  }

  COLLECTIVES_INLINE __mmask64 mask() const { return (uint64_t{1} << bytes) - 1; }
};

#else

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

#endif

}  // namespace
}  // namespace collectives
