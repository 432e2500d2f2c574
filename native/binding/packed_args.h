#pragma once

#include <cstdint>

#include "core/call.h"

namespace collectives::binding {

// A call's small arguments in one integer. lib/addon/packed-args.ts packs them, and has the layout.
class PackedArgs {
 public:
  explicit PackedArgs(uint32_t bits) : bits_(bits) {}

  void fill(Call& call) const {
    call.collective = static_cast<CollectiveType>(field(0, kOpShift));
    call.op = static_cast<ReduceOp>(field(kOpShift, kDTypeShift));
    call.dtype = dtype();
    call.root = static_cast<int>(bits_ >> kRootShift);
  }

  DType dtype() const { return static_cast<DType>(field(kDTypeShift, kFlagShift)); }
  bool blocking() const { return flag(0); }
  bool hasPendingCalls() const { return flag(1); }
  bool inPlace() const { return flag(2); }

 private:
  static constexpr unsigned kOpShift = 5;
  static constexpr unsigned kDTypeShift = kOpShift + 4;
  static constexpr unsigned kFlagShift = kDTypeShift + 4;
  static constexpr unsigned kRootShift = kFlagShift + 3;
  static_assert(kCollectiveTypeCount <= 1U << kOpShift);
  static_assert(kReduceOpCount <= 1U << (kDTypeShift - kOpShift));
  static_assert(kDTypeCount <= 1U << (kFlagShift - kDTypeShift));

  uint32_t field(unsigned begin, unsigned end) const {
    return (bits_ & ((1U << end) - 1)) >> begin;
  }
  bool flag(unsigned index) const { return (bits_ >> (kFlagShift + index) & 1U) != 0; }

  uint32_t bits_;
};

}  // namespace collectives::binding
