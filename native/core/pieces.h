// Where each rank's piece lies in the arrays of a call whose pieces differ in length.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "core/types.h"

namespace collectives {

// Bytes [offset, offset + length) of a block.
struct Range {
  size_t offset;
  size_t length;

  size_t end() const { return offset + length; }

  // Cuts the range into pieces of `stride` bytes, and returns one. Past the end they are empty.
  Range piece(size_t index, size_t stride) const {
    const size_t skipped = std::min(index * stride, length);
    return {offset + skipped, std::min(stride, length - skipped)};
  }

  // Returns the part that lies within a block of this size.
  Range within(size_t bytes) const {
    const size_t begin = std::min(offset, bytes);
    return {begin, std::min(length, bytes - begin)};
  }
};

// Each vector has an entry for every rank. A piece is empty where nothing moves.
struct Pieces {
  // For an allgather, gather, scatter or reduceScatter, in which all ranks know all the sizes.
  static Pieces of(CollectiveShape shape, int rank, int root, std::vector<size_t> sizes);

  std::vector<Range> sent;       // to each rank, within the input
  std::vector<Range> received;   // from each rank, within the output
  std::vector<size_t> atSource;  // where what is received begins in its sender's input
  std::vector<size_t> agreed;    // the sizes that every rank must have given, if there are any
};

// Lays pieces of these sizes end to end.
std::vector<Range> endToEnd(const std::vector<size_t>& sizes);

// Returns how many bytes an array needs to hold these pieces.
size_t extentOf(const std::vector<Range>& pieces);

}  // namespace collectives
