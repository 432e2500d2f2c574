#include "transport/link.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <optional>
#include <string_view>
#include <utility>

#include "transport/wire.h"
#include "util/sizes.h"

namespace collectives {
namespace {

constexpr size_t kMaxMessageBytes = 64 * kMiB;
constexpr int kShutdownSendBuffer = 16 * kMiB;  // or as much as the host allows

// The kernel counts at least this much for a message, and a socket holds 208 KiB by default.
constexpr size_t kBytesPerMessage = 512;
constexpr size_t kLargeBacklog = 128 * kKiB;

// A Round of a few calls is shorter than this.
constexpr size_t kLowWaterMark = 256;

struct FrameHeader {
  size_t frameBytes() const { return sizeof(FrameHeader) + bytes + padding; }

  uint32_t bytes;
  uint32_t contextId;
  Message::Kind kind;
  bool hasFile;
  uint16_t padding;  // the bytes that follow the message
};

// Returns the header of the first frame, if there is all of the header.
std::optional<FrameHeader> headerOf(std::string_view frames) {
  if (frames.size() < sizeof(FrameHeader)) return std::nullopt;
  return Reader(frames).get<FrameHeader>();
}

Link::Received messageOf(const FrameHeader& header, std::string_view frame) {
  return {header.contextId,
          {header.kind, std::string(frame.substr(sizeof header, header.bytes)), {}}};
}

bool isTcpSocket(int socket) {
  int domain = AF_UNIX;
  socklen_t length = sizeof domain;
  getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &domain, &length);
  return domain != AF_UNIX;
}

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

  FileDescriptor attachment() {
    int file = -1;
    if (cmsghdr* rights = CMSG_FIRSTHDR(&header))
      std::memcpy(&file, CMSG_DATA(rights), sizeof file);
    return FileDescriptor(file);
  }

  iovec vector;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

Link::Link(FileDescriptor socket) : socket_(std::move(socket)), isTcp_(isTcpSocket(socket_.get())) {
  setLowWaterMark(kLowWaterMark);
}

void Link::send(uint32_t contextId, const Message& message) {
  FrameHeader header{static_cast<uint32_t>(message.bytes.size()), contextId, message.kind,
                     message.file != nullptr, 0};
  if (isTcp_ && message.kind != Message::Kind::Round && header.frameBytes() < kLowWaterMark)
    header.padding = kLowWaterMark - header.frameBytes();
  std::string bytes = Writer().put(header).take() + message.bytes;
  bytes.resize(header.frameBytes());
  const std::lock_guard lock(mutex_);
  sendQueue_.push_back({std::move(bytes), message.file});
  if (flushLocked() || message.kind != Message::Kind::Shutdown) return;

  // The peer is not reading, perhaps because it is stopped. If it missed our shutdown notice, it
  // would take us for dead once it resumed. So we drop the unsent data, whose call has failed
  // anyway, and ask the kernel for a larger buffer.
  sendQueue_.remove_if([&](const Frame& frame) {
    const auto queued = Reader(frame.bytes).get<FrameHeader>();
    return frame.sent == 0 && queued.contextId == contextId && queued.kind == Message::Kind::Data;
  });
  setsockopt(socket_.get(), SOL_SOCKET, SO_SNDBUF, &kShutdownSendBuffer,
             sizeof kShutdownSendBuffer);
  flushLocked();
}

bool Link::flush() {
  const std::lock_guard lock(mutex_);
  return flushLocked();
}

bool Link::flushLocked() {
  while (!sendQueue_.empty()) {
    Frame& frame = sendQueue_.front();
    SocketMessage message(frame.bytes.data() + frame.sent, frame.bytes.size() - frame.sent);
    if (frame.file) message.attach(frame.file->get());
    const ssize_t sent = sendmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      frame.file.reset();
      frame.sent += sent;
      if (frame.sent == frame.bytes.size()) sendQueue_.pop_front();
    } else if (errno == EAGAIN) {
      return false;
    } else if (errno == ETOOMANYREFS) {
      // The user has too many descriptors in flight. The message goes on without its own.
      frame.file.reset();
      frame.bytes[offsetof(FrameHeader, hasFile)] = 0;
    } else if (errno != EINTR) {
      // Only receive() declares the peer gone, since its shutdown notice may still be unread.
      shutdown(socket_.get(), SHUT_WR);
      sendQueue_.clear();
    }
  }
  return true;
}

bool Link::receive(std::vector<Received>& messages) {
  std::array<char, 64 * kKiB> buffer;
  backlog_ = 0;
  while (true) {
    SocketMessage message(buffer.data(), buffer.size());
    message.makeRoomForFile();
    const ssize_t received =
        recvmsg(socket_.get(), &message.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (received < 0 && errno == EINTR) continue;
    if (received == 0 || (received < 0 && errno != EAGAIN)) return false;
    if (received < 0) break;
    // A descriptor that found no room still takes its place, or its message would get the next one.
    FileDescriptor file = message.attachment();
    if (file || (message.header.msg_flags & MSG_CTRUNC) != 0)
      inboundFiles_.push_back(std::move(file));
    inbound_.append(buffer.data(), received);
    if (!unpack(messages)) return false;
  }
  // The rest of a message may be too short to reach the mark.
  const bool wasMidMessage = std::exchange(isMidMessage_, !inbound_.empty());
  if (isMidMessage_ != wasMidMessage) isMidMessage_ ? requestWakeups() : cancelWakeups();
  return true;
}

void Link::receiveRounds(FunctionRef<void(Received)> deliver) {
  if (!isTcp_ || wakeupRequests_ > 0) return;
  std::array<char, kLowWaterMark> buffer;
  const ssize_t peeked = recv(socket_.get(), buffer.data(), buffer.size(), MSG_DONTWAIT | MSG_PEEK);
  std::string_view rest(buffer.data(), std::max<ssize_t>(peeked, 0));
  while (const std::optional<FrameHeader> header = headerOf(rest)) {
    if (header->kind != Message::Kind::Round || rest.size() < header->frameBytes()) return;
    deliver(messageOf(*header, rest));
    recv(socket_.get(), buffer.data(), header->frameBytes(), MSG_DONTWAIT);
    rest.remove_prefix(header->frameBytes());
  }
}

void Link::requestWakeups() {
  const std::lock_guard lock(mutex_);
  if (wakeupRequests_++ == 0) setLowWaterMark(1);
}

void Link::cancelWakeups() {
  const std::lock_guard lock(mutex_);
  if (--wakeupRequests_ == 0) setLowWaterMark(kLowWaterMark);
}

void Link::setLowWaterMark(int bytes) const {
  if (isTcp_) setsockopt(socket_.get(), SOL_SOCKET, SO_RCVLOWAT, &bytes, sizeof bytes);
}

bool Link::endedWithBacklog() const { return backlog_ + inbound_.size() >= kLargeBacklog; }

bool Link::unpack(std::vector<Received>& messages) {
  std::string_view rest = inbound_;
  while (const std::optional<FrameHeader> header = headerOf(rest)) {
    if (header->bytes > kMaxMessageBytes) return false;
    if (rest.size() < header->frameBytes()) break;
    Received received = messageOf(*header, rest);
    if (header->hasFile && !inboundFiles_.empty()) {
      FileDescriptor& file = inboundFiles_.front();
      if (file) received.message.file = std::make_shared<FileDescriptor>(std::move(file));
      inboundFiles_.pop_front();
    }
    // The mock fills a socket with data at every large call, and drops that when the call fails.
    if (header->kind != Message::Kind::Data) backlog_ += header->bytes + kBytesPerMessage;
    messages.push_back(std::move(received));
    rest.remove_prefix(header->frameBytes());
  }
  inbound_.erase(0, inbound_.size() - rest.size());
  return true;
}

}  // namespace collectives
