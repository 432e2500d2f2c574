#include "backends/cpu/reduce_copy.h"

#include <cstring>

#include "kernels/reduce.h"

namespace collectives::cpu {

void Mover::give(const Call& call, Range range, std::byte* shelf, size_t stride) {
  const Pattern pattern = patternOf(call.operation);
  const bool onlyTaker = size_ == 1 || (pattern.toRoot && rank_ == call.root);
  if (onlyTaker || !pattern.gives(rank_, call.root)) return;
  if (!pattern.perTaker) return pack(call, range, shelf);
  for (int taker = 0; taker < size_; ++taker) {
    if (taker == rank_) continue;
    copy(shelf + taker * stride, call.input.address + taker * call.bytes + range.offset,
         range.length);
  }
}

void Mover::take(const Call& call, Range range, const Shelves& shelves, size_t stride) {
  const Pattern pattern = patternOf(call.operation);
  if (!pattern.takes(rank_, call.root)) return;
  const size_t onShelf = pattern.perTaker ? rank_ * stride : 0;
  const size_t inInput = pattern.perTaker ? rank_ * call.bytes : 0;
  if (reduces(call.operation)) {
    return forEachRun(call, range, [&](const Run& run) {
      targets_[0] = run.output.address;
      fold(call, run, run.input.address + inInput, shelves, onShelf, 1);
    });
  }
  for (int giver = 0; giver < size_; ++giver) {
    if (!pattern.gives(giver, call.root)) continue;
    std::byte* to =
        call.output.address + (pattern.perGiver ? giver * call.bytes : 0) + range.offset;
    copy(to,
         giver == rank_ ? call.input.address + inInput + range.offset : shelves[giver] + onShelf,
         range.length);
  }
}

void Mover::pack(const Call& call, Range range, std::byte* to) {
  forEachRun(call, range,
             [&](const Run& run) { copy(to + run.skipped, run.input.address, run.bytes); });
}

void Mover::unpack(const Call& call, Range range, const std::byte* from) {
  forEachRun(call, range,
             [&](const Run& run) { copy(run.output.address, from + run.skipped, run.bytes); });
}

void Mover::foldForAll(const Call& call, Range range, const Shelves& from, const Shelves& to,
                       size_t at) {
  const Pattern pattern = patternOf(call.operation);
  forEachRun(call, range, [&](const Run& run) {
    size_t targets = 0;
    for (int taker = 0; taker < size_; ++taker) {
      if (!pattern.takes(taker, call.root)) continue;
      targets_[targets++] = taker == rank_ ? run.output.address : to[taker] + at + run.skipped;
    }
    fold(call, run, run.input.address, from, at, targets);
  });
}

void Mover::fold(const Call& call, const Run& run, const std::byte* own, const Shelves& from,
                 size_t at, size_t targets) {
  if (size_ == 1) return copy(targets_[0], own, run.bytes);
  for (int giver = 0; giver < size_; ++giver) {
    sources_[giver] = giver == rank_ ? own : from[giver] + at + run.skipped;
  }
  foldFor(run.dtype, call.op)(sources_.data(), size_, targets_.data(), targets,
                              countOf(run.dtype, run.bytes));
  count((size_ + targets) * run.bytes);
}

void Mover::copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (to == from || bytes == 0) return;
  std::memcpy(to, from, bytes);
  count(2 * bytes);
}

}  // namespace collectives::cpu
