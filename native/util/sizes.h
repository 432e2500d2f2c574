// Units of memory, and rounding to them.
#pragma once

#include <cstddef>

namespace collectives {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr size_t kCacheLine = 64;

constexpr size_t divideUp(size_t value, size_t unit) { return (value + unit - 1) / unit; }
constexpr size_t roundUp(size_t value, size_t unit) { return divideUp(value, unit) * unit; }
constexpr size_t roundDown(size_t value, size_t unit) { return value / unit * unit; }

}  // namespace collectives
