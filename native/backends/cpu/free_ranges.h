#pragma once

#include <cstdint>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "core/call.h"

namespace collectives::cpu {

// The free list of a best-fit allocator. Every operation takes logarithmic time.
class FreeRanges {
 public:
  // Takes `bytes` from the smallest range that has them, and returns their offset.
  std::optional<size_t> take(size_t bytes) {
    const auto found = byLength_.lower_bound({bytes, 0});
    if (found == byLength_.end()) return std::nullopt;
    const Range range{found->second, found->first};
    erase(range);
    if (range.length > bytes) insert({range.offset + bytes, range.length - bytes});
    return range.offset;
  }

  // Takes the free neighbours of `range`, and returns it joined with them.
  Range join(Range range) {
    if (const auto next = byOffset_.find(range.offset + range.length); next != byOffset_.end()) {
      range.length += next->second;
      erase({next->first, next->second});
    }
    if (const auto next = byOffset_.lower_bound(range.offset); next != byOffset_.begin()) {
      const Range previous{std::prev(next)->first, std::prev(next)->second};
      if (previous.offset + previous.length == range.offset) {
        erase(previous);
        range = {previous.offset, previous.length + range.length};
      }
    }
    return range;
  }

  // `range` must have no free neighbour.
  void insert(Range range) {
    byOffset_.emplace(range.offset, range.length);
    byLength_.emplace(range.length, range.offset);
  }

 private:
  void erase(Range range) {
    byOffset_.erase(range.offset);
    byLength_.erase({range.length, range.offset});
  }

  std::map<size_t, size_t> byOffset_;
  std::set<std::pair<size_t, size_t>> byLength_;
};

}  // namespace collectives::cpu
