// transport/ carries small control messages between ranks. A Link is one socket, a Mesh is a rank's
// links to all others, and a Group is one communicator's view of the mesh. comm/ and the backends
// use only the Group.
//
// Any thread may send. The mesh has one thread that receives, so a rank answers its peers and
// notices their deaths whatever its JavaScript is doing. The exception is a short Round over TCP,
// which the thread that waits for it must poll for, or else request wakeups: see link.h.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "transport/link.h"
#include "transport/listener.h"
#include "util/file_descriptor.h"

namespace collectives {

// A link to every other rank of a job, and the thread that reads them. No rank relays for another,
// so each sees a death for itself, whoever else has stopped or left. A communicator shares its mesh
// with those that are split or shrunk from it, and each has its own context id, as in MPI.
class Mesh {
 public:
  // Called on the mesh's thread, or for a Round on any thread that polls.
  class Receiver {
   public:
    virtual ~Receiver() = default;
    virtual void onMessage(int from, Message message) = 0;
    virtual void onLinkLost(int rank) = 0;
  };

  // While this exists, the mesh's thread reads the Rounds from one rank too.
  class WakeupRequest {
   public:
    WakeupRequest(const Mesh& mesh, int from);
    ~WakeupRequest() { link_.cancelWakeups(); }
    WakeupRequest(const WakeupRequest&) = delete;
    WakeupRequest& operator=(const WakeupRequest&) = delete;

   private:
    Link& link_;
  };

  explicit Mesh(int rank) : rank_(rank) {}
  ~Mesh();

  // `sockets` has one for each rank but this.
  void connect(std::vector<FileDescriptor> sockets);

  // Where a job over TCP can make further connections. It is set before `connect`.
  struct Hosts {
    LinkSettings own;
    std::vector<std::optional<std::string>> byRank;  // at which this rank reaches each other
  };
  void setHosts(Hosts hosts) { hosts_ = std::move(hosts); }
  const Hosts& hosts() const { return hosts_; }

  // Returns the context id by which peers address `receiver`. The first is 0. Each new one comes
  // with a second, which is opened by passing it as `contextId`.
  uint32_t open(Receiver& receiver, std::optional<uint32_t> contextId);
  static uint32_t secondContextOf(uint32_t contextId) { return contextId + 1; }

  // Once this returns, the receiver is not called again.
  void close(uint32_t contextId);

  // A message is dropped if its rank has gone, or if it is sent before `connect`.
  void send(int to, uint32_t contextId, const Message& message);

  // Delivers the Rounds from a rank that have not woken the mesh's thread. A receiver must not call
  // it.
  void pollRounds(int from) noexcept;

  // Returns whether every message has reached the kernel, and so would outlive this process.
  bool flushed();

  // Blocks until the messages that have reached this host from `ranks` have been delivered, except
  // for Rounds. A receiver must not call it.
  void catchUp(const std::vector<int>& ranks);

  bool isLost(int rank);
  // Returns whether a link was lost other than by an error of this rank's, and with all of the
  // peer's messages delivered. It takes no lock.
  bool wasClosedByPeer(int rank) const { return closedByPeer_[rank]; }

  // Holds back messages and losses. Those that were read together are delivered together.
  std::unique_lock<std::mutex> pause() { return std::unique_lock(mutex_); }

  // Breaks every link, so that this rank looks dead, also to itself.
  void disconnect();

 private:
  void runLoop();
  void dropSilentHosts();
  void read(int from);
  void readRounds(int from) noexcept;  // with readMutex_ held
  void deliver(int from, Link::Received received);
  void onLinkLost(int rank);

  const int rank_;
  Hosts hosts_;
  std::vector<std::unique_ptr<Link>> links_;
  std::vector<std::atomic<bool>> closedByPeer_;
  std::atomic<bool> connected_{false};
  FileDescriptor poller_;
  FileDescriptor stop_;
  std::thread thread_;

  std::mutex readMutex_;  // held from the reading of messages to their delivery
  std::condition_variable readEnded_;
  std::vector<uint64_t> reads_;  // how often each link has been read, or kLinkEnded

  std::mutex mutex_;  // held while a receiver is called
  std::map<uint32_t, Receiver*> receivers_;
  uint32_t opened_ = 0;
  std::vector<int> lost_;
};

}  // namespace collectives
