// The folds as compiled for one instruction set.
#pragma once

#include <array>
#include <vector>

#include "core/types.h"
#include "kernels/reduce.h"

namespace collectives {

struct KernelSet {
  const char* name;
  std::array<std::array<ReduceKernel, kReduceOpCount>, kDTypeCount> kernels;
  // Supplies the folds that are null here.
  const KernelSet* fallback = nullptr;

  ReduceKernel reduceKernelFor(DType dtype, ReduceOp op) const {
    const ReduceKernel own = kernels[static_cast<size_t>(dtype)][static_cast<size_t>(op)];
    return own != nullptr || fallback == nullptr ? own : fallback->reduceKernelFor(dtype, op);
  }
};

extern const KernelSet kBaselineKernels;
#ifdef __x86_64__
extern const KernelSet kAvx2Kernels;
extern const KernelSet kAvx512Kernels;
#endif

// Those that this CPU can run, best first.
std::vector<const KernelSet*> runnableKernelSets();

}  // namespace collectives
