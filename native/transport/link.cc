#include "transport/link.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "transport/wire.h"
#include "util/sizes.h"

namespace collectives {
namespace {

constexpr size_t kLargestLetter = 64 * kMiB;
constexpr int kLastWordsRoom = 16 * kMiB;  // or as much as the host allows

struct Envelope {
  uint32_t bytes;
  uint32_t mailbox;
  Letter::Kind kind;
  bool hasFile;
  uint16_t unused;
};

// One sendmsg or recvmsg, with room for a descriptor.
struct SocketMessage {
  SocketMessage(char* bytes, size_t length) : vector{bytes, length} {
    header.msg_iov = &vector;
    header.msg_iovlen = 1;
  }

  void makeRoomForFile() {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  void attach(int file) {
    makeRoomForFile();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof file);
    std::memcpy(CMSG_DATA(rights), &file, sizeof file);
  }

  Descriptor attachment() {
    int file = -1;
    if (cmsghdr* rights = CMSG_FIRSTHDR(&header))
      std::memcpy(&file, CMSG_DATA(rights), sizeof file);
    return Descriptor(file);
  }

  iovec vector;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

void Link::send(uint32_t mailbox, const Letter& letter) {
  const Envelope envelope{static_cast<uint32_t>(letter.bytes.size()), mailbox, letter.kind,
                          letter.file != nullptr, 0};
  std::string bytes = Writer().put(envelope).take() + letter.bytes;
  const std::lock_guard lock(mutex_);
  outbox_.push_back({std::move(bytes), letter.file});
  if (flushLocked() || letter.kind != Letter::Kind::Farewell) return;

  // The peer is not reading, as when it is stopped, and would take us for dead once it resumed.
  // Unsent data belongs to a call that has failed, so it gives way, and the kernel makes some room.
  outbox_.remove_if([&](const Parcel& parcel) {
    const auto its = Reader(parcel.bytes).get<Envelope>();
    return parcel.sent == 0 && its.mailbox == mailbox && its.kind == Letter::Kind::Data;
  });
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &kLastWordsRoom, sizeof kLastWordsRoom);
  flushLocked();
}

bool Link::flush() {
  const std::lock_guard lock(mutex_);
  return flushLocked();
}

bool Link::flushLocked() {
  while (!outbox_.empty()) {
    Parcel& parcel = outbox_.front();
    SocketMessage message(parcel.bytes.data() + parcel.sent, parcel.bytes.size() - parcel.sent);
    if (parcel.file) message.attach(parcel.file->get());
    const ssize_t sent = sendmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      parcel.file.reset();
      parcel.sent += sent;
      if (parcel.sent == parcel.bytes.size()) outbox_.pop_front();
    } else if (errno == EAGAIN) {
      return false;
    } else if (errno == ETOOMANYREFS) {
      parcel.file.reset();  // the peer reports the file that did not come
    } else if (errno != EINTR) {
      // Only receive() declares the peer gone, after reading its last words.
      shutdown(socket_.get(), SHUT_WR);
      outbox_.clear();
    }
  }
  return true;
}

bool Link::receive(std::vector<Delivery>& deliveries) {
  std::array<char, 64 * kKiB> buffer;
  while (true) {
    SocketMessage message(buffer.data(), buffer.size());
    message.makeRoomForFile();
    const ssize_t received =
        recvmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0 && errno == EINTR) continue;
    if (received <= 0) return received < 0 && errno == EAGAIN;
    if (Descriptor file = message.attachment()) inboundFiles_.push_back(std::move(file));
    inbound_.append(buffer.data(), received);
    if (!unpack(deliveries)) return false;
  }
}

bool Link::unpack(std::vector<Delivery>& deliveries) {
  std::string_view rest = inbound_;
  while (rest.size() >= sizeof(Envelope)) {
    const auto envelope = Reader(rest).get<Envelope>();
    if (envelope.bytes > kLargestLetter) return false;
    if (rest.size() < sizeof envelope + envelope.bytes) break;
    Letter letter{envelope.kind, std::string(rest.substr(sizeof envelope, envelope.bytes)), {}};
    if (envelope.hasFile && !inboundFiles_.empty()) {
      letter.file = std::make_shared<Descriptor>(std::move(inboundFiles_.front()));
      inboundFiles_.pop_front();
    }
    deliveries.push_back({envelope.mailbox, std::move(letter)});
    rest.remove_prefix(sizeof envelope + envelope.bytes);
  }
  inbound_.erase(0, inbound_.size() - rest.size());
  return true;
}

}  // namespace collectives
