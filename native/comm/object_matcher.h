#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "comm/object_protocol.h"

namespace collectives {

// The messages that no receive has claimed, and the posted receives that no message has fitted yet.
// A receive claims a message only once it is whole, so one that ends early loses none. The
// ObjectChannel's lock guards it.
class ObjectMatcher {
 public:
  // `reply` sends a Pull or a Receipt for a send of some rank.
  using Reply = std::function<void(ObjectFrame::Type type, int to, uint64_t id)>;
  ObjectMatcher(int rank, Reply reply) : rank_(rank), reply_(std::move(reply)) {}

  void onOffer(ObjectFrame offer);
  void onPiece(const ObjectFrame& piece);

  // Settles `receive` now if a message that fits is held, and otherwise posts it.
  void post(const std::shared_ptr<ObjectTransfer>& receive);

  // Returns the posted receive with this id, or null.
  const ObjectTransfer* posted(uint64_t id) const;
  const ObjectTransfer* oldestPosted() const {
    return receives_.empty() ? nullptr : receives_.begin()->second.get();
  }
  size_t postedCount() const { return receives_.size(); }

  void reject(uint64_t id, const Error& error);
  // Rejects the posted receives for which `errorFor` gives an error.
  void rejectIf(const std::function<std::optional<Error>(const ObjectTransfer&)>& errorFor);

  // Forgets the messages that these senders will never finish.
  void dropUnfinished(const std::function<bool(int from)>& isGone);

  // No receive will come, so messages are no longer kept, and their senders need not wait for room.
  void discardFromNowOn();

 private:
  // Messages are numbered in the order in which their offers came.
  using Arrival = uint64_t;

  struct Unclaimed {
    enum class State { Offered, Pulled, Held };

    ObjectFrame offer;  // whose bytes grow to the whole message
    State state = State::Offered;
  };

  struct Sender {
    std::map<uint64_t, Arrival> byId;  // its ids grow, so this is in order too
    std::set<std::pair<std::string, Arrival>> byTag;
  };

  // A receive's sender, its tag and its id.
  using Posting = std::tuple<std::optional<int>, std::optional<std::string>, uint64_t>;

  std::shared_ptr<ObjectTransfer> withdraw(uint64_t id);
  void wakeReceivesFor(const ObjectFrame& message);
  void advance();
  void serve(const ObjectTransfer& receive);
  std::vector<Arrival> candidatesFor(const ObjectTransfer& receive) const;
  bool hasRoomFor(Arrival arrival) const;
  void admit(Arrival arrival);
  void hold(Arrival arrival);
  ObjectFrame remove(Arrival arrival);

  const int rank_;
  const Reply reply_;
  std::map<uint64_t, std::shared_ptr<ObjectTransfer>> receives_;  // by id, and so in order
  std::set<Posting> postings_;  // of those receives, so that no message has to search them all
  std::set<uint64_t> woken_;    // those for which something has changed
  std::map<Arrival, Unclaimed> messages_;
  std::map<int, Sender> senders_;  // of those messages
  std::set<Arrival> offered_;
  Arrival arrivals_ = 0;
  size_t charged_ = 0;  // for the messages that are pulled or held
  bool discards_ = false;
};

}  // namespace collectives
