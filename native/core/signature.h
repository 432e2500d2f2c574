// What the ranks' calls must have in common. It is compact, so that every call can be compared, and
// can be put in words for an error.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>

#include "core/call.h"

namespace collectives {

struct Signature {
  uint64_t size = 0;    // bytes of a block; for a list, how many arrays
  uint64_t digest = 0;  // of the name, a list's arrays, a record's keys and the pieces' sizes
  int32_t root = 0;
  CollectiveType collective = CollectiveType::Barrier;
  ReduceOp op = ReduceOp::Sum;
  DType dtype = DType::Uint8;
  enum class Form : uint8_t { Array, List, Record, Uneven, Refused } form = Form::Array;

  bool operator==(const Signature& other) const {
    return std::memcmp(this, &other, sizeof other) == 0;
  }
};
static_assert(sizeof(Signature) == 24, "compared as bytes, so it must have no padding");

uint64_t digestOf(const Call& call);
uint64_t digestOf(const RecordLayout& layout);

inline Signature::Form formOf(const Call& call) {
  using Form = Signature::Form;
  if (call.refusal) return Form::Refused;
  if (call.list) return call.record ? Form::Record : Form::List;
  return call.pieces ? Form::Uneven : Form::Array;
}

inline Signature signatureOf(const Call& call) {
  return {call.list ? call.list->size() : call.bytes,
          call.list || call.pieces || !call.name.empty() ? digestOf(call) : 0,
          call.root,
          call.issuedAs.value_or(call.collective),
          call.op,
          call.dtype,
          formOf(call)};
}

// These return the size of the call's `data` on this rank. The first is for lists and uneven
// pieces.
size_t dataBytesOfSeveral(const Call& call);
inline size_t dataBytesOf(const Call& call, int ranks) {
  return call.list || call.pieces ? dataBytesOfSeveral(call)
                                  : call.bytes * shapeOf(call.collective).dataBlocks(ranks);
}

// Such as "float32[100]".
std::string describeArray(DType dtype, size_t bytes);

// Such as `reduce(float32[100], op sum, root 0, name "loss")`, in a job of `ranks`.
std::string describe(const Signature& signature, const std::string& name, int ranks);

}  // namespace collectives
