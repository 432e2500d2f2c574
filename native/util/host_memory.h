// How much memory the host can still give.
#pragma once

#include <cstddef>
#include <cstdint>
#include <fstream>
#include <string>

#include "util/sizes.h"

namespace collectives {

// Returns the kernel's estimate of what can be taken without swapping, or SIZE_MAX if it gives
// none.
inline size_t availableHostBytes() {
  std::ifstream meminfo("/proc/meminfo");
  size_t kibibytes = 0;
  for (std::string word; meminfo >> word;) {
    if (word == "MemAvailable:" && meminfo >> kibibytes) return kibibytes * kKiB;
  }
  return SIZE_MAX;
}

}  // namespace collectives
