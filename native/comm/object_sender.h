#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "comm/object_protocol.h"

namespace collectives {

// The sends that their receivers do not hold yet. The ObjectChannel's lock guards it.
class ObjectSender {
 public:
  explicit ObjectSender(const Group& group) : group_(group) {}

  // A send to this rank itself is only kept, since the ObjectMatcher has been given its bytes.
  void add(const std::shared_ptr<ObjectTransfer>& send);

  // Takes a Pull, a Receipt or a Credit.
  void onFrame(const ObjectFrame& frame);

  // Returns the error for a send whose time is up, unless it has settled.
  std::optional<Error> timeoutOf(uint64_t id) const;

  const ObjectTransfer* oldest() const {
    return sends_.empty() ? nullptr : sends_.begin()->second.transfer.get();
  }
  size_t count() const { return sends_.size(); }

  // Rejects the sends to one rank, or to all.
  void reject(std::optional<int> to, const Error& error);

 private:
  struct Send {
    std::shared_ptr<ObjectTransfer> transfer;
    size_t sent = 0;
  };

  struct Destination {
    std::deque<uint64_t> toOffer;
    std::deque<uint64_t> pulled;
    size_t inFlight = 0;
  };

  void fillWindow(int to);
  ObjectFrame nextFrame(Destination& destination);

  const Group& group_;
  std::map<uint64_t, Send> sends_;
  std::map<int, Destination> destinations_;
};

}  // namespace collectives
