#include "backends/cpu/reduce_copy.h"

#include <cstring>

#include "kernels/reduce.h"

namespace collectives::cpu {

void ReduceCopy::copyOut(const Call& call, Range range, std::byte* buffer, size_t stride) {
  const CollectiveShape shape = shapeOf(call.collective);
  const bool onlyDestination = size_ == 1 || (shape.toRoot && rank_ == call.root);
  if (onlyDestination || !shape.isSource(rank_, call.root)) return;
  if (!shape.blockPerDestination) return pack(call, range, buffer);
  for (int destination = 0; destination < size_; ++destination) {
    if (destination == rank_) continue;
    copy(buffer + destination * stride,
         call.input.address + destination * call.bytes + range.offset, range.length);
  }
}

void ReduceCopy::reduceOrCopyIn(const Call& call, Range range, const PeerPointers& buffers,
                                size_t stride) {
  const CollectiveShape shape = shapeOf(call.collective);
  if (!shape.isDestination(rank_, call.root)) return;
  const size_t inBuffer = shape.blockPerDestination ? rank_ * stride : 0;
  const size_t inInput = shape.blockPerDestination ? rank_ * call.bytes : 0;
  if (reduces(call.collective)) {
    return forEachFragment(call, range, [&](const Fragment& fragment) {
      targets_[0] = fragment.output.address;
      reduce(call, fragment, fragment.input.address + inInput, buffers, inBuffer, 1);
    });
  }
  for (int source = 0; source < size_; ++source) {
    if (!shape.isSource(source, call.root)) continue;
    std::byte* to =
        call.output.address + (shape.blockPerSource ? source * call.bytes : 0) + range.offset;
    copy(to,
         source == rank_ ? call.input.address + inInput + range.offset : buffers[source] + inBuffer,
         range.length);
  }
}

void ReduceCopy::pack(const Call& call, Range range, std::byte* to) {
  forEachFragment(call, range, [&](const Fragment& fragment) {
    copy(to + fragment.offsetInRange, fragment.input.address, fragment.bytes);
  });
}

void ReduceCopy::unpack(const Call& call, Range range, const std::byte* from) {
  forEachFragment(call, range, [&](const Fragment& fragment) {
    copy(fragment.output.address, from + fragment.offsetInRange, fragment.bytes);
  });
}

void ReduceCopy::reduceToAll(const Call& call, Range range, const PeerPointers& from,
                             const PeerPointers& to, size_t at) {
  const CollectiveShape shape = shapeOf(call.collective);
  forEachFragment(call, range, [&](const Fragment& fragment) {
    size_t targets = 0;
    for (int destination = 0; destination < size_; ++destination) {
      if (!shape.isDestination(destination, call.root)) continue;
      targets_[targets++] = destination == rank_ ? fragment.output.address
                                                 : to[destination] + at + fragment.offsetInRange;
    }
    reduce(call, fragment, fragment.input.address, from, at, targets);
  });
}

void ReduceCopy::reduce(const Call& call, const Fragment& fragment, const std::byte* own,
                        const PeerPointers& from, size_t at, size_t targets) {
  if (size_ == 1) return copy(targets_[0], own, fragment.bytes);
  for (int source = 0; source < size_; ++source) {
    sources_[source] = source == rank_ ? own : from[source] + at + fragment.offsetInRange;
  }
  reduceOnHost(fragment.dtype, call.op, sources_.data(), size_, targets_.data(), targets,
               countOf(fragment.dtype, fragment.bytes));
  count((size_ + targets) * fragment.bytes);
}

void ReduceCopy::copy(std::byte* to, const std::byte* from, size_t bytes) {
  if (to == from || bytes == 0) return;
  std::memcpy(to, from, bytes);
  count(2 * bytes);
}

}  // namespace collectives::cpu
