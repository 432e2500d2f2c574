#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "transport/link.h"
#include "util/file_descriptor.h"

namespace collectives {

// A link to every other rank of a job, and the thread that reads them. No rank relays for another,
// so each sees a death for itself, whoever else has stopped or left. A communicator shares its
// mesh with those that are split from it.
class Mesh {
 public:
  // Called on the mesh's thread.
  class Receiver {
   public:
    virtual ~Receiver() = default;
    virtual void onMessage(int from, Message message) = 0;
    virtual void onLinkLost(int rank) = 0;
  };

  explicit Mesh(int rank) : rank_(rank) {}
  ~Mesh();

  // `sockets` has one for each rank but this.
  void connect(std::vector<FileDescriptor> sockets);

  // Returns the number that peers address the mailbox by. The first is 0.
  uint32_t open(Receiver& receiver);

  // Once this returns, the mailbox is not called again.
  void close(uint32_t contextId);

  // Letters to a rank that has gone, or before `connect`, are dropped.
  void send(int to, uint32_t contextId, const Message& message);

  // Whether every letter has reached the kernel, and so would outlive this process.
  bool flushed();

  // Makes this rank look dead, also to itself.
  void disconnect();

 private:
  void listen();
  void read(int from);
  void onLinkLost(int rank);

  const int rank_;
  std::vector<std::unique_ptr<Link>> links_;
  std::atomic<bool> connected_{false};
  FileDescriptor poller_;
  FileDescriptor stop_;
  std::thread thread_;

  std::mutex mutex_;  // held while a mailbox is called
  std::map<uint32_t, Receiver*> receivers_;
  uint32_t opened_ = 0;
  std::vector<int> lost_;
};

}  // namespace collectives
