// Settings that only tests change.
#pragma once

#include <cstddef>
#include <cstdlib>

namespace collectives {

inline size_t envParam(const char* variable, size_t otherwise) {
  const char* text = std::getenv(variable);
  const size_t value = text == nullptr ? 0 : std::strtoull(text, nullptr, 10);
  return value == 0 ? otherwise : value;
}

// A chunk or threshold, which tests shrink so that tiny arrays exercise the pipelines.
inline size_t chunkParam(size_t bytes) {
  const size_t limit = envParam("COLLECTIVES_INTERNAL_CHUNK_BYTES", bytes) / 64 * 64;
  return limit >= 64 && limit < bytes ? limit : bytes;
}

}  // namespace collectives
