#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "core/call.h"
#include "core/dependencies.h"
#include "util/interval_map.h"

namespace collectives {

// An array that some work uses. It is not empty.
struct Access {
  Buffer buffer;
  size_t bytes;
  bool reads;
  bool writes;
};

// Remembers which work last used each piece of memory, and so finds what new work depends on:
//   - A copy waits for all earlier work on its card memory, and on a host array that it fills.
//   - Calls and other copies wait for such a copy in turn.
//   - Calls do not wait for each other here, since their communicator orders them.
// Any thread may use it.
class AccessOrder {
 public:
  // Work that is certain to end in the order in which it was issued: a communicator with either its
  // collectives or one lane of its transfers. Only the latest of a sequence need be remembered.
  using Sequence = std::pair<const void*, int64_t>;

  Dependencies addCall(Sequence sequence, const std::vector<Access>& accesses);
  Dependencies addCopy(Buffer to, Buffer from, size_t bytes);

  // Forgets the history of memory that is being allocated or released.
  void forget(Buffer buffer, size_t bytes);

 private:
  struct History {
    std::shared_ptr<Event> exclusive;                   // the last work that all others wait for
    std::map<Sequence, std::shared_ptr<Event>> shared;  // the work since then
    std::shared_ptr<Event> writer;

    bool operator==(const History& other) const {
      return exclusive == other.exclusive && writer == other.writer && shared == other.shared;
    }
  };

  // With no sequence, the access is exclusive.
  void add(Dependencies& work, const Access& access, const Sequence* sequence);
  void prune();

  std::mutex mutex_;
  IntervalMap<History> histories_;
  size_t pruneAt_ = 0;
  int64_t copies_ = 0;
};

}  // namespace collectives
