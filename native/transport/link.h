#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "util/file_descriptor.h"

namespace collectives {

// A message from one rank to a communicator of another.
struct Message {
  enum class Kind : uint8_t {
    Allgather,  // a rank's part of Group::allgather
    File,       // shared memory
    Send,       // the terms of a send
    Recv,       // the terms of a receive
    Turn,       // which of two ranks' transfers go next
    Data,       // between the mock's cards
    ProgressQuery,
    ProgressReply,
    Shutdown,
  };

  Kind kind;
  std::string bytes;
  std::shared_ptr<const FileDescriptor> file;  // only between ranks of one host
};

// Letters over one socket. Neither sending nor receiving blocks.
class Link {
 public:
  struct Delivery {
    uint32_t contextId;
    Message message;
  };

  explicit Link(FileDescriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }

  // From any thread. What the socket will not take now waits for `flush`.
  void send(uint32_t contextId, const Message& message);

  // Returns whether everything has been sent.
  bool flush();

  // From one thread. Adds the letters that have arrived, and returns false once the peer has gone.
  bool receive(std::vector<Delivery>& deliveries);

 private:
  struct Frame {
    std::string bytes;
    std::shared_ptr<const FileDescriptor> file;
    size_t sent = 0;
  };

  bool flushLocked();
  bool unpack(std::vector<Delivery>& deliveries);

  FileDescriptor socket_;
  std::mutex mutex_;
  std::list<Frame> sendQueue_;
  std::string inbound_;
  std::list<FileDescriptor> inboundFiles_;
};

}  // namespace collectives
