// Parameters that tests set through COLLECTIVES_INTERNAL_* variables. None of them is public.
#pragma once

#include <cstddef>
#include <cstdlib>

namespace collectives {

// Returns the positive number in `variable`, or `otherwise` if it holds none.
inline size_t envParam(const char* variable, size_t otherwise) {
  const char* text = std::getenv(variable);
  const size_t value = text == nullptr ? 0 : std::strtoull(text, nullptr, 10);
  return value == 0 ? otherwise : value;
}

// Returns the size of a chunk or a threshold. Tests shrink all of these at once, so that tiny
// arrays exercise the pipelines.
inline size_t chunkParam(size_t bytes) {
  const size_t limit = envParam("COLLECTIVES_INTERNAL_CHUNK_BYTES", bytes) / 64 * 64;
  return limit >= 64 && limit < bytes ? limit : bytes;
}

}  // namespace collectives
