#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace collectives::binding {

// Frees the memory of arrays that have been garbage-collected. Their finalizers would do that too,
// but Node runs those from the event loop, which a loop of Sync calls never returns to.
class Reclaimer {
 public:
  // Frees an array's memory if the array has gone, and returns whether there is nothing left to do.
  using Attempt = std::function<bool()>;

  void track(Attempt attempt) { attempts_.push_back(std::move(attempt)); }

  // Call this before allocating `bytes`. Looking at every array takes time, so it is done only once
  // the bytes allocated since the last look are in proportion to their number.
  void beforeAllocating(size_t bytes) {
    constexpr size_t kBytesPerArray = 1024;
    allocated_ += bytes + 2 * kBytesPerArray;
    if (allocated_ < attempts_.size() * kBytesPerArray) return;
    allocated_ = 0;
    const auto succeeds = [](const Attempt& attempt) { return attempt(); };
    attempts_.erase(std::remove_if(attempts_.begin(), attempts_.end(), succeeds), attempts_.end());
  }

 private:
  std::vector<Attempt> attempts_;
  size_t allocated_ = 0;
};

}  // namespace collectives::binding
