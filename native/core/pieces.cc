#include "core/pieces.h"

#include <utility>

namespace collectives {

Pieces Pieces::of(CollectiveShape shape, int rank, int root, std::vector<size_t> sizes) {
  const std::vector<Range> laid = endToEnd(sizes);
  const auto moves = [&](int source, int destination) {
    return shape.isSource(source, root) && shape.isDestination(destination, root);
  };
  const Range own{0, sizes[rank]};
  Pieces pieces;
  for (int peer = 0; peer < static_cast<int>(sizes.size()); ++peer) {
    const Range sent = shape.blockPerDestination ? laid[peer] : own;
    const Range received = shape.blockPerSource ? laid[peer] : own;
    pieces.sent.push_back(moves(rank, peer) ? sent : Range{});
    pieces.received.push_back(moves(peer, rank) ? received : Range{});
    pieces.atSource.push_back(shape.blockPerDestination ? laid[rank].offset : 0);
  }
  pieces.agreed = std::move(sizes);
  return pieces;
}

std::vector<Range> endToEnd(const std::vector<size_t>& sizes) {
  std::vector<Range> pieces;
  pieces.reserve(sizes.size());
  for (const size_t size : sizes)
    pieces.push_back({pieces.empty() ? 0 : pieces.back().end(), size});
  return pieces;
}

size_t extentOf(const std::vector<Range>& pieces) {
  size_t extent = 0;
  for (const Range& piece : pieces) extent = std::max(extent, piece.end());
  return extent;
}

}  // namespace collectives
