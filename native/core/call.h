// core/ defines what the layers pass to each other: a call, its signature, an error, and the
// Backend interface. It starts no thread and does no I/O.
//
// This file has the call itself, a small value that goes down from the binding to a backend.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/dependencies.h"
#include "core/error.h"
#include "core/pieces.h"
#include "core/types.h"
#include "util/clock.h"
#include "util/interval_map.h"
#include "util/sizes.h"

namespace collectives {

// The start of an array, in host memory or on the rank's card.
struct Buffer {
  std::byte* address = nullptr;
  bool onDevice = false;

  Buffer operator+(size_t bytes) const { return {address + bytes, onDevice}; }

  bool operator==(Buffer other) const {
    return address == other.address && onDevice == other.onDevice;
  }

  // Numbers the array's bytes. Those of a card come after all of the host's, which never use the
  // top bit.
  Interval interval(size_t bytes) const {
    const uintptr_t side = onDevice ? ~(UINTPTR_MAX >> 1U) : 0;
    const uintptr_t begin = reinterpret_cast<uintptr_t>(address) | side;
    return {begin, begin + bytes};
  }
};

// One array of a fused list. The list is reduced as if its arrays lay end to end.
struct ListEntry {
  Buffer buffer;
  DType dtype;
  size_t bytes;
  size_t start;  // its offset in the list as a whole, aligned for any dtype
  // In a record, the earlier entry that is the same array. This one is then empty.
  std::optional<uint32_t> tiedTo;
};

// The keys of a record, which must be the same on all ranks. Its arrays come first, in the order of
// the call's list. Its numbers travel in further entries of that list.
struct RecordLayout {
  std::vector<std::string> paths;
  std::vector<std::string> kinds;  // such as "a number", or empty for an array
  uint64_t digest = 0;
};

struct Call {
  CollectiveType collective = CollectiveType::Barrier;
  ReduceOp op = ReduceOp::Sum;
  DType dtype = DType::Uint8;
  int root = 0;      // for a send or receive, the peer
  size_t bytes = 0;  // of one block (see CollectiveShape), the largest piece, or a whole list
  Buffer input;
  Buffer output;
  std::string name;
  std::optional<std::vector<ListEntry>> list;
  std::shared_ptr<const RecordLayout> record;  // if that is where the list came from
  std::shared_ptr<const Pieces> pieces;        // if its blocks differ in length
  // The program's own call, where this one is only a step of it, as in allgatherObject.
  std::optional<CollectiveType> issuedAs;
  // Why this rank's arguments were refused. Such a call moves no data, but still takes its turn, so
  // that the rank's next call is not matched with its peers' last.
  std::optional<std::string> refusal;

  // Adds an array to `list`, which must exist.
  void append(Buffer buffer, DType type, size_t size) {
    const size_t start = roundUp(bytes, sizeof(uint64_t));
    list->push_back({buffer, type, size, start, {}});
    bytes = start + size;
  }

  // A broadcast has one array, which its root only reads and the other ranks only write.
  bool reads(int rank) const { return shapeOf(collective).isSource(rank, root); }
  bool writes(int rank) const {
    return collective == CollectiveType::Broadcast ? rank != root
                                                   : shapeOf(collective).isDestination(rank, root);
  }

  // These give a block of the input or the output, for a rank that has one.
  Range sentTo(int destination) const {
    if (pieces) return pieces->sent[destination];
    return {shapeOf(collective).blockPerDestination ? destination * bytes : 0, bytes};
  }
  Range receivedFrom(int source) const {
    if (pieces) return pieces->received[source];
    return {shapeOf(collective).blockPerSource ? source * bytes : 0, bytes};
  }

  // Returns whether what this rank sends to itself already lies where it is to be received.
  bool hasOwnPieceInPlace(int rank) const {
    return reads(rank) && shapeOf(collective).isDestination(rank, root) &&
           input + sentTo(rank).offset == output + receivedFrom(rank).offset;
  }
};

// A send or a receive. One that fails by itself leaves the rest of its batch to go on.
struct Transfer {
  Call call;
  Dependencies dependencies;
  std::optional<Error> error;
  Duration timeout = kForever;
  bool finished = false;
  uint64_t number = 0;  // 1, 2, 3, ... among those with this peer, in this direction
  uint8_t flags = 0;    // the backend's own. Once it is matched, those that both sides have set.

  bool outgoing() const { return call.collective == CollectiveType::Send; }
  int peer() const { return call.root; }
  // Transfers with one peer in one direction have the same lane, and run in order.
  int lane() const { return 2 * peer() + (outgoing() ? 1 : 0); }

  // Fails it before it has begun. The peer is told the reason.
  void refuse(const Error& reason) {
    error = reason;
    call.refusal = reason.message;
  }

  void finish() {
    finished = true;
    error || call.refusal ? dependencies.skip() : dependencies.succeed();
  }
};

// The part of a range that lies within one array. Only a list has more than one.
struct Fragment {
  Buffer input;
  Buffer output;
  DType dtype;
  size_t offsetInRange;
  size_t bytes;
};

// Calls `visit` with each Fragment of a range of the call's first block.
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
    // The CPU's prefetcher cannot guess where the next array lies.
    if (const auto next = entry + 1; next != call.list->end()) {
      for (size_t at = 0; at < std::min<size_t>(next->bytes, 512); at += 64)
        __builtin_prefetch(next->buffer.address + at);
    }
    if (begin < end) visit(Fragment{buffer, buffer, entry->dtype, begin - offset, end - begin});
  }
}

}  // namespace collectives
