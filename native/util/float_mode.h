#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace collectives {

// Gives this thread IEEE arithmetic while it lives: rounding to nearest, with subnormals and no
// traps. Loading any library that was linked with -ffast-math changes the mode of the thread that
// loads it, and of every thread that this one starts afterwards.
class IeeeFloatMode {
 public:
  IeeeFloatMode() : outer_(read()) {
    if (differs()) write(kIeee);
  }
  IeeeFloatMode(const IeeeFloatMode&) = delete;
  IeeeFloatMode& operator=(const IeeeFloatMode&) = delete;
  ~IeeeFloatMode() {
    if (differs()) write(outer_);
  }

 private:
  // Reading the mode is cheap and writing it is not, so it is written only when it has to be.
  bool differs() const { return (outer_ & ~kStatusFlags) != kIeee; }

#if defined(__x86_64__)
  static constexpr uint64_t kIeee = 0x1f80;
  static constexpr uint64_t kStatusFlags = 0x3f;
  static uint64_t read() { return _mm_getcsr(); }
  static void write(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kIeee = 0;
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t read() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
  // -ffast-math sets no mode on the other processors that Node runs on.
  static constexpr uint64_t kIeee = 0;
  static constexpr uint64_t kStatusFlags = 0;
  static uint64_t read() { return kIeee; }
  static void write(uint64_t /*mode*/) {}
#endif

  const uint64_t outer_;
};

}  // namespace collectives
