#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "comm/object_matcher.h"
#include "comm/object_sender.h"
#include "runtime/work_queue.h"

namespace collectives {

// A communicator's sendObject and recvObject (object_protocol.h). The JavaScript thread starts
// them, the mesh's thread moves them on, and the watchdog's thread ends those whose time is up. The
// queue has no part in them, except that it is failed when a send times out.
class ObjectChannel {
 public:
  ObjectChannel(Group& group, WorkQueue& queue, CallLog& log);

  void send(const std::shared_ptr<ObjectTransfer>& send);
  void receive(const std::shared_ptr<ObjectTransfer>& receive);

  // Rejects a receive, unless it has settled.
  void cancel(uint64_t id, const Error& error);

  // Rejects the posted receives with ERR_CLOSED. Sends go on.
  void stopReceiving();

  // The sends and receives that have not settled, if there are any.
  struct Backlog {
    Call oldest;
    Duration age;
    size_t count;
  };
  std::optional<Backlog> backlog();

  // Handles the frames that the group has been sent.
  void takeFrames();

  // Call this when peers have left without failing the communicator.
  void onDepartures();

  // Rejects all that is pending. Later receives can still claim the messages that are held.
  void fail(const Error& error);

 private:
  void handle(ObjectFrame frame);
  void reply(ObjectFrame::Type type, int to, uint64_t id);
  void begin(ObjectTransfer& transfer);
  void startTimer(ObjectTransfer& transfer);
  void onTimeout(uint64_t id);
  std::optional<Error> whyHopeless(const ObjectTransfer& transfer) const;

  Group& group_;
  WorkQueue& queue_;
  CallLog& log_;

  std::mutex mutex_;  // guards all that follows
  ObjectSender sender_;
  ObjectMatcher matcher_;
  std::map<int, size_t> creditOwed_;
  std::set<int> departed_;
  std::optional<Error> failure_;
};

}  // namespace collectives
