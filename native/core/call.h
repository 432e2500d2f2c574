// One call, as the small value that goes down from the binding to a backend.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/error.h"
#include "core/types.h"

namespace collectives {

struct Buffer {
  std::byte* address = nullptr;
  bool onDevice = false;

  Buffer operator+(size_t bytes) const { return {address + bytes, onDevice}; }
};

// One array of a fused list. The list is reduced as if its arrays lay end to end.
struct ListEntry {
  Buffer buffer;
  DType dtype;
  size_t bytes;
  size_t start;  // in that imaginary whole, aligned for any dtype
};

struct Call {
  CollectiveType collective = CollectiveType::Barrier;
  ReduceOp op = ReduceOp::Sum;
  DType dtype = DType::Uint8;
  int root = 0;      // for a send or receive, the peer
  size_t bytes = 0;  // of one block (see CollectiveShape), or of a list as a whole
  Buffer input;
  Buffer output;
  std::string name;
  std::optional<std::vector<ListEntry>> list;
  std::optional<CollectiveType>
      issuedAs;                        // what the program asked for, if this is only a step of it
  std::optional<std::string> refusal;  // why this rank's call was refused; it only takes its turn

  void append(Buffer buffer, DType type, size_t size);
};

// A send or a receive. One that fails by itself leaves the rest of its batch to go on.
struct Transfer {
  Call call;
  std::optional<Error> error;
  uint64_t number = 0;  // 1, 2, 3, ... among those with this peer, in this direction

  bool outgoing() const { return call.collective == CollectiveType::Send; }
  int peer() const { return call.root; }
};
using Batch = std::vector<Transfer>;

// Bytes [offset, offset + length) of a block.
struct Range {
  size_t offset;
  size_t length;

  // The `index`th stretch of `stride` bytes; short or empty at the end.
  Range piece(size_t index, size_t stride) const {
    const size_t skipped = std::min(index * stride, length);
    return {offset + skipped, std::min(stride, length - skipped)};
  }
};

// Who gives what to whom in a collective. Arrays are made of equal blocks.
struct CollectiveShape {
  bool fromRoot;             // only the root gives
  bool toRoot;               // only the root takes
  bool blockPerDestination;  // the input has a block for each rank, rather than one for all
  bool blockPerSource;       // the output has a block from each rank, rather than one in all

  bool isSource(int rank, int root) const { return !fromRoot || rank == root; }
  bool isDestination(int rank, int root) const { return !toRoot || rank == root; }
  size_t inputBlocks(int ranks) const { return blockPerDestination ? ranks : 1; }
  size_t outputBlocks(int ranks) const { return blockPerSource ? ranks : 1; }
  size_t maxBlocks(int ranks) const { return blockPerDestination || blockPerSource ? ranks : 1; }
};

constexpr CollectiveShape shapeOf(CollectiveType collective) {
  switch (collective) {
    case CollectiveType::Reduce:
      return {false, true, false, false};
    case CollectiveType::ReduceScatter:
      return {false, false, true, false};
    case CollectiveType::Broadcast:
      return {true, false, false, false};
    case CollectiveType::Allgather:
      return {false, false, false, true};
    case CollectiveType::Gather:
      return {false, true, false, true};
    case CollectiveType::Scatter:
      return {true, false, true, false};
    case CollectiveType::Alltoall:
      return {false, false, true, true};
    default:
      return {false, false, false, false};
  }
}

// A stretch of a block that lies within one array.
struct Fragment {
  Buffer input;
  Buffer output;
  DType dtype;
  size_t offsetInRange;  // bytes from the start of the range that was asked for
  size_t bytes;
};

// Visits a range of the first block, array by array.
template <typename Visit>
void forEachFragment(const Call& call, Range range, Visit visit) {
  const size_t offset = range.offset;
  const size_t length = range.length;
  if (length == 0) return;
  if (!call.list) {
    // An array that this rank does not have stays null.
    const auto at = [&](Buffer buffer) { return buffer.address ? buffer + offset : buffer; };
    return visit(Fragment{at(call.input), at(call.output), call.dtype, 0, length});
  }
  auto entry = std::partition_point(
      call.list->begin(), call.list->end(),
      [&](const ListEntry& each) { return each.start + each.bytes <= offset; });
  for (; entry != call.list->end() && entry->start < offset + length; ++entry) {
    const size_t begin = std::max(offset, entry->start);
    const size_t end = std::min(offset + length, entry->start + entry->bytes);
    const Buffer buffer = entry->buffer + (begin - entry->start);
    // The hardware cannot guess where the next array lies.
    if (const auto next = entry + 1; next != call.list->end()) {
      for (size_t at = 0; at < std::min<size_t>(next->bytes, 512); at += 64)
        __builtin_prefetch(next->buffer.address + at);
    }
    if (begin < end) visit(Fragment{buffer, buffer, entry->dtype, begin - offset, end - begin});
  }
}

}  // namespace collectives
