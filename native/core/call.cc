#include "core/call.h"

#include "util/sizes.h"

namespace collectives {

void Call::append(Buffer buffer, DType type, size_t size) {
  const size_t start = roundUp(bytes, sizeof(uint64_t));
  list->push_back({buffer, type, size, start});
  bytes = start + size;
}

}  // namespace collectives
