// How sendObject and recvObject move a message, outside the order of the communicator's calls. As
// in MPI, a short message goes eagerly and a long one by rendezvous.
//
//   Frame    From      Meaning
//   -------  --------  -------------------------------------------------------------------------
//   Offer    sender    A message's tag and size, with its bytes if they fit one piece. A receiver
//                      with no room drops the bytes, and pulls them later.
//   Pull     receiver  There is room for the message, or a receive that it fits.
//   Piece    sender    The next bytes of a message that was pulled.
//   Receipt  receiver  The whole message is held, so its send may settle.
//   Credit   receiver  This much of the sender's window has been read.
//
// The frames share a link with aborts, the check and the hang diagnosis. The window bounds how much
// those can find ahead of them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "comm/call_log.h"
#include "runtime/stopwatch.h"
#include "runtime/task.h"
#include "transport/group.h"
#include "transport/wire.h"
#include "util/sizes.h"

namespace collectives {

constexpr size_t kObjectPieceBytes = 64 * kKiB;
constexpr size_t kObjectWindowBytes = 4 * kObjectPieceBytes;
constexpr size_t kUnclaimedLimit = 256 * kMiB;

// Returns what a frame counts in the window, or a message towards the limit. Each has its upkeep.
inline size_t chargeFor(size_t bytes) { return std::max(bytes, kKiB); }

struct ObjectFrame {
  enum class Type : uint8_t { Offer, Pull, Piece, Receipt, Credit };

  static ObjectFrame parse(const Message& message) {
    Reader reader(message.bytes);
    return {reader.get<Type>(),     reader.get<int>(), reader.get<uint64_t>(),
            reader.get<uint64_t>(), reader.getText(),  reader.getText()};
  }

  void send(const Group& group, int to) const {
    Writer writer;
    writer.put(type).put(from).put(id).put(size).putText(tag).putText(bytes);
    group.send(to, {Message::Kind::Object, writer.take(), {}});
  }

  size_t charge() const { return chargeFor(tag.size() + bytes.size()); }

  Type type;
  int from;
  uint64_t id = 0;    // of the send
  uint64_t size = 0;  // of the message, or of the credit
  std::string tag{};
  std::string bytes{};
};

// A sendObject or a recvObject. It never enters a queue.
struct ObjectTransfer final : Task {
  bool run(Waiter& /*waiter*/) override { return true; }

  // Describes it to the CallLog, with its tag as the name.
  Call asCall() const {
    Call call;
    call.collective = isReceive ? CollectiveType::RecvObject : CollectiveType::SendObject;
    call.root = peer.value_or(-1);
    if (tag) call.name = tag->substr(1, tag->size() - 2);
    call.bytes = isReceive ? bytes.size() : sentBytes;
    return call;
  }

  // A receive may leave these two open, and has them filled in when it succeeds.
  std::optional<int> peer;
  std::optional<std::string> tag;  // in quotes, as errors show it
  std::string bytes;
  bool isReceive = false;
  size_t sentBytes = 0;  // since a send to this rank itself gives its bytes away
  CallLog* log = nullptr;
  std::shared_ptr<Timer> timer;
};

// Reports the end of a transfer that its caller has stopped tracking.
inline void settle(const std::shared_ptr<ObjectTransfer>& transfer,
                   const std::optional<Error>& error = std::nullopt) {
  transfer->timer.reset();
  transfer->log->addMessage(transfer->asCall(), transfer->queuedAt, error.has_value());
  transfer->handler->complete(transfer, error);
}

}  // namespace collectives
