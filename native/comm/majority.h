// Which ranks to blame when ranks differ in something that must be the same on all.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "util/function_ref.h"

namespace collectives {

struct RankComparison {
  // For each distinct value, the ranks that have it. They are in the order of their lowest ranks.
  std::vector<std::vector<int>> partitions;
  // All ranks but those of the largest partition, ascending. In a tie, the first is the largest.
  std::vector<int> blamed;
};

// Compares one value from each rank. A rank that `isAtFault` is blamed even if it is in the
// majority.
inline RankComparison compareRanks(const std::vector<std::string>& values,
                                   FunctionRef<bool(int rank)> isAtFault) {
  const int size = static_cast<int>(values.size());
  RankComparison comparison;
  auto& partitions = comparison.partitions;
  for (int rank = 0; rank < size; ++rank) {
    const auto isSame = [&](const std::vector<int>& ranks) {
      return values[ranks.front()] == values[rank];
    };
    const auto found = std::find_if(partitions.begin(), partitions.end(), isSame);
    (found == partitions.end() ? partitions.emplace_back() : *found).push_back(rank);
  }

  const std::vector<int>* largest = nullptr;
  for (const std::vector<int>& ranks : partitions) {
    if (isAtFault(ranks.front())) continue;
    if (largest == nullptr || ranks.size() > largest->size()) largest = &ranks;
  }
  for (int rank = 0; rank < size; ++rank) {
    if (largest == nullptr || values[rank] != values[largest->front()])
      comparison.blamed.push_back(rank);
  }
  return comparison;
}

}  // namespace collectives
