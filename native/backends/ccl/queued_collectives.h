#pragma once

#include <cstdint>
#include <deque>
#include <variant>
#include <vector>

#include "backends/ccl/vendor.h"

namespace collectives {

// Gives a stream and events to an engine that does one thing at a time. Work runs when it is
// polled, and only as far as the poll asks.
class QueuedCollectives : public Collectives {
 public:
  void enqueue(const Request& request) final { queued_.emplace_back(request); }
  void enqueue(const std::vector<P2pRequest>& requests) final { queued_.emplace_back(requests); }

  bool poll() final { return runUntil(finished_ + queued_.size()); }

  bool hasEvents() const final { return true; }
  void recordEvent() final { events_.push_back(finished_ + queued_.size()); }
  bool pollEvent() final {
    if (!runUntil(events_.front())) return false;
    events_.pop_front();
    return true;
  }

 protected:
  // These return whether the work has finished. If not, they are called again with the same.
  virtual bool run(const Request& request) = 0;
  virtual bool run(const std::vector<P2pRequest>& requests) = 0;

 private:
  bool runUntil(uint64_t count) {
    for (; finished_ < count; ++finished_, queued_.pop_front()) {
      if (!std::visit([this](const auto& work) { return run(work); }, queued_.front()))
        return false;
    }
    return true;
  }

  std::deque<std::variant<Request, std::vector<P2pRequest>>> queued_;
  uint64_t finished_ = 0;
  std::deque<uint64_t> events_;  // each is reached when that many have finished
};

}  // namespace collectives
