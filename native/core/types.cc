#include "core/types.h"

namespace collectives {

const char* nameOf(DType dtype) {
  static constexpr const char* kNames[] = {"int8",    "uint8",    "int16",   "uint16",
                                           "int32",   "uint32",   "int64",   "uint64",
                                           "float16", "bfloat16", "float32", "float64"};
  return kNames[static_cast<size_t>(dtype)];
}

const char* nameOf(ReduceOp op) {
  static constexpr const char* kNames[] = {"sum", "prod", "max", "min", "avg"};
  return kNames[static_cast<size_t>(op)];
}

const char* nameOf(CollectiveType collective) {
  static constexpr const char* kNames[] = {
      "allreduce", "reduce",          "reduceScatter",   "broadcast", "allgather",
      "gather",    "scatter",         "alltoall",        "barrier",   "send",
      "recv",      "broadcastObject", "allgatherObject", "split"};
  return kNames[static_cast<size_t>(collective)];
}

}  // namespace collectives
