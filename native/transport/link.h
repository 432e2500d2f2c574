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
struct Letter {
  enum class Kind : uint8_t {
    Exchange,  // a rank's part of Group::exchange
    File,      // shared memory
    Send,      // the terms of a send
    Recv,      // the terms of a receive
    Turn,      // which of two ranks' transfers go next
    Data,      // between the mock's cards
    RollCall,
    Answer,
    Farewell,
  };

  Kind kind;
  std::string bytes;
  std::shared_ptr<const Descriptor> file;  // only between ranks of one host
};

// Letters over one socket. Neither sending nor receiving blocks.
class Link {
 public:
  struct Delivery {
    uint32_t mailbox;
    Letter letter;
  };

  explicit Link(Descriptor socket) : socket_(std::move(socket)) {}

  int socket() const { return socket_.get(); }

  // From any thread. What the socket will not take now waits for `flush`.
  void send(uint32_t mailbox, const Letter& letter);

  // Returns whether everything has been sent.
  bool flush();

  // From one thread. Adds the letters that have arrived, and returns false once the peer has gone.
  bool receive(std::vector<Delivery>& deliveries);

 private:
  struct Parcel {
    std::string bytes;
    std::shared_ptr<const Descriptor> file;
    size_t sent = 0;
  };

  bool flushLocked();
  bool unpack(std::vector<Delivery>& deliveries);

  Descriptor socket_;
  std::mutex mutex_;
  std::list<Parcel> outbox_;
  std::string inbound_;
  std::list<Descriptor> inboundFiles_;
};

}  // namespace collectives
