// The vocabulary of a call. The order of each enum is also that of its list in lib/.
#pragma once

#include <cstddef>
#include <cstdint>

namespace collectives {

enum class DType : uint8_t {
  Int8,
  Uint8,
  Int16,
  Uint16,
  Int32,
  Uint32,
  Int64,
  Uint64,
  Float16,
  Bfloat16,
  Float32,
  Float64,
};
constexpr size_t kDTypeCount = 12;

enum class ReduceOp : uint8_t { Sum, Prod, Max, Min, Avg };
constexpr size_t kReduceOpCount = 5;

enum class CollectiveType : uint8_t {
  Allreduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  Allgather,
  Gather,
  Scatter,
  Alltoall,
  Barrier,
  Send,
  Recv,
  BroadcastObject,
  AllgatherObject,
  Split,
};

constexpr size_t sizeOf(DType dtype) {
  constexpr uint8_t kSizes[kDTypeCount] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8};
  return kSizes[static_cast<size_t>(dtype)];
}

// Elements in `bytes`. A shift, since a division would show in the time of a short call.
constexpr size_t countOf(DType dtype, size_t bytes) {
  return bytes >> __builtin_ctzl(sizeOf(dtype));
}

constexpr bool isFloat(DType dtype) { return dtype >= DType::Float16; }

constexpr bool reduces(CollectiveType collective) {
  return collective <= CollectiveType::ReduceScatter;
}

const char* nameOf(DType dtype);
const char* nameOf(ReduceOp op);
const char* nameOf(CollectiveType collective);

}  // namespace collectives
