#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "util/file_descriptor.h"
#include "util/function_ref.h"

namespace collectives {

// A message from one rank to a communicator of another.
struct Message {
  enum class Kind : uint8_t {
    Allgather,      // a rank's part of Group::allgather
    Round,          // a rank's state in a round of a Dissemination
    Wakeup,         // that state is in shared memory. The message itself is not kept.
    File,           // a descriptor of shared memory
    FileReceipt,    // whether that descriptor arrived
    Send,           // the signature of a send
    Recv,           // the signature of a receive
    P2pSchedule,    // which of two ranks' transfers go next
    LockVote,       // whether a rank holds its part of a DistributedLock between two ranks
    Data,           // bulk data, which is dropped if its communicator fails
    Object,         // a frame of sendObject or recvObject
    Clock,          // asks for the time on rank 0, or answers that
    Enqueued,       // whether the library took a call of the self-check
    IssuedWork,     // what the sender had given its library when it closed or failed
    ProgressQuery,  // asks which call the receiver is in
    ProgressReply,  // answers that
    Shutdown,       // the sender has closed or failed
    Agreement,      // on the survivors of a communicator
    WorkAborted,    // the sender has failed, and now aborts work that its library had not finished
  };

  Kind kind;
  std::string bytes;
  std::shared_ptr<const FileDescriptor> file;  // only between ranks of one host
};

// Carries messages over one socket. Neither sending nor receiving blocks.
//
// Waking a thread to read a Round costs more than the Round does, and the thread that needs it is
// usually polling. So a TCP socket counts as readable only from a low-water mark (SO_RCVLOWAT),
// which a short Round does not reach, and to which every other message is padded.
class Link {
 public:
  struct Received {
    uint32_t contextId;
    Message message;
  };

  explicit Link(FileDescriptor socket);

  int socket() const { return socket_.get(); }
  bool isTcp() const { return isTcp_; }

  // Any thread may call this. What the socket will not take now is queued for `flush`.
  void send(uint32_t contextId, const Message& message);

  // Returns whether everything has been sent.
  bool flush();

  // Adds the messages that have arrived, and returns false once the peer has gone. Only one thread
  // at a time may call this or `receiveRounds`.
  bool receive(std::vector<Received>& messages);

  // Passes on the short Rounds that are first in the socket, unless wakeups are requested. A Round
  // stays there if `deliver` throws.
  void receiveRounds(FunctionRef<void(Received)> deliver);

  // While any request stands, every message makes the socket readable. Any thread may call these.
  void requestWakeups();
  void cancelWakeups();

  // Once `receive` has returned false, says whether that call found a backlog which may have filled
  // the socket. The peer may then have had further messages queued, which were lost with it.
  bool endedWithBacklog() const;

 private:
  // A message with its header, as it goes on the wire.
  struct Frame {
    std::string bytes;
    std::shared_ptr<const FileDescriptor> file;
    size_t sent = 0;
  };

  bool flushLocked();
  bool unpack(std::vector<Received>& messages);
  void setLowWaterMark(int bytes) const;

  FileDescriptor socket_;
  const bool isTcp_;
  std::mutex mutex_;
  std::list<Frame> sendQueue_;
  std::string inbound_;
  size_t backlog_ = 0;  // what the last `receive` read, about as the kernel counts it
  std::list<FileDescriptor> inboundFiles_;
  bool isMidMessage_ = false;  // whether `receive` has requested wakeups for the rest of a message
  std::atomic<int> wakeupRequests_{0};  // written under mutex_
};

}  // namespace collectives
