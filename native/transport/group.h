#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/waiter.h"
#include "transport/mesh.h"

namespace collectives {

// The ranks of one communicator, and the messages that they have sent to this one. Messages of one
// kind from one rank are taken in the order that they were sent.
class Group final : private Mesh::Receiver {
 public:
  struct Member {
    int jobRank;  // its rank in the mesh, which is the one before any split or shrink
    uint32_t contextId;
    int host;  // a number that it shares with the ranks of its host
  };

  // A rank that has closed, failed or died.
  struct Departure {
    int rank;
    std::optional<std::string> notice;  // its shutdown notice, or none if it died
  };

  // The ranks to which this one is still making a TCP connection, for an error or a warning.
  struct MissingLinks {
    std::vector<int> ranks;
    std::string reason;
  };

  // Called on the same threads as a Mesh::Receiver.
  class Observer {
   public:
    virtual ~Observer() = default;
    virtual void onMessage(Message::Kind kind) = 0;
    virtual void onDeparture() = 0;
  };

  // The group keeps messages from now on, so peers may be told its context id before the members
  // are known.
  explicit Group(std::shared_ptr<Mesh> mesh, std::optional<uint32_t> contextId = {});
  ~Group() override { leave(); }

  uint32_t contextId() const { return contextId_; }
  void setMembers(std::vector<Member> members, int rank);
  void observe(Observer& observer) { observer_.store(&observer, std::memory_order_release); }

  // Stops receiving and sending. The last group to leave closes the mesh.
  void leave();
  // Leaves once all messages have been sent, or have been given long enough. Until then it returns
  // false, and must be called again.
  bool flushAndLeave();

  int rank() const { return rank_; }
  int size() const { return static_cast<int>(members_.size()); }
  const std::vector<Member>& members() const { return members_; }
  const std::vector<int>& peers() const { return peers_; }
  std::shared_ptr<Mesh> mesh() const;  // null after leave()

  void send(int to, const Message& message) const;
  void sendToAll(const Message& message) const;
  // Returns the oldest such message, if one has arrived.
  std::optional<Message> take(int from, Message::Kind kind);
  // This is `take` for a Round, which may still be in its socket.
  std::optional<Message> takeRound(int from);
  // Waits for a message that `take` would return.
  Message receive(int from, Message::Kind kind, Waiter& waiter);
  // This is `take` for the kinds that are not kept by sender: Object and Clock.
  std::optional<Message> takeFromAny(Message::Kind kind);

  // Collective. Every rank gives some bytes and gets everyone's, in rank order.
  std::vector<std::string> allgather(const std::string& bytes, Waiter& waiter);

  // Blocks until the observer has heard of all that has reached this host from the peers.
  void catchUp() const;

  // This takes no lock.
  bool anyoneDeparted() const { return anyoneDeparted_.load(std::memory_order_acquire); }

  // Takes a member for dead, whatever its link does.
  void markLost(int rank) { onLinkLost(members_[rank].jobRank); }

  // Returns whether the link to any member has broken, even after its shutdown notice.
  bool anyLinkLost() const;

  // Returns the members that have departed, in the order that this rank learned of them.
  std::vector<Departure> departures() const;

  void setMissingLinks(MissingLinks missing);
  MissingLinks missingLinks() const;

 private:
  void onMessage(int from, Message message) override;
  void onLinkLost(int rank) override { recordDeparture({rank, std::nullopt}); }
  void recordDeparture(Departure departure);
  bool isOutsider(int jobRank) const;
  std::optional<Message> takeFrom(int jobRank, Message::Kind kind);

  std::vector<Member> members_;
  std::vector<int> peers_;
  int rank_ = 0;
  std::atomic<Observer*> observer_{nullptr};
  std::atomic<bool> anyoneDeparted_{false};
  std::optional<Instant> leaveBy_;

  // Senders are kept by job rank, since they may write before setMembers().
  mutable std::mutex mutex_;
  std::map<std::pair<int, Message::Kind>, std::list<Message>> received_;
  std::vector<Departure> departures_;
  MissingLinks missingLinks_;
  std::shared_ptr<Mesh> mesh_;
  const uint32_t contextId_;
};

}  // namespace collectives
