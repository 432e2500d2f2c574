#include "backends/ccl/gloo/transport.h"

#include <gloo/transport/tcp/context.h>
#include <gloo/transport/tcp/device.h>
#include <gloo/transport/tcp/pair.h>
#include <gloo/transport/tcp/unbound_buffer.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <stdexcept>
#include <utility>

// These take the place of Gloo's device.cc, which would start a listener and an I/O thread.
namespace gloo::transport::tcp {

Device::Device(const struct attr& attr) : attr_(attr), interfaceSpeedMbps_(0) {}
Device::~Device() = default;
std::string Device::str() const { return "tcp"; }
const std::string& Device::getPCIBusID() const { return pciBusID_; }
int Device::getInterfaceSpeed() const { return interfaceSpeedMbps_; }
std::shared_ptr<transport::Context> Device::createContext(int /*rank*/, int /*size*/) {
  throw std::logic_error("Gloo's contexts are made from connected sockets");
}
// NOLINTBEGIN(readability-convert-member-functions-to-static,performance-unnecessary-value-param)
void Device::registerDescriptor(int /*fd*/, int /*events*/, Handler* /*h*/) {}
void Device::unregisterDescriptor(int /*fd*/, Handler* /*h*/) {}
Address Device::nextAddress() { return {}; }
void Device::connect(const Address& /*local*/, const Address& /*remote*/,
                     std::chrono::milliseconds /*timeout*/, connect_callback_t /*fn*/) {
  throw std::logic_error("Gloo's pairs are made from connected sockets");
}
// NOLINTEND(readability-convert-member-functions-to-static,performance-unnecessary-value-param)

}  // namespace gloo::transport::tcp

namespace collectives::over_gloo {
namespace {

namespace tcp = gloo::transport::tcp;

// Every rank has reached the call, so on a fast network an answer comes within this time.
constexpr Duration kSpinFor = 1ms;
// A longer wait looks for a failure of the communicator this often.
constexpr int kSleepMs = 40;

// Gloo writes with writev(), which raises SIGPIPE once a peer has gone. Node ignores that signal
// only until a program listens for it. The thread is ours, so the signal can stay blocked on it.
void blockSigpipe() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

class SocketPair final : public tcp::Pair {
 public:
  SocketPair(tcp::Context& context, tcp::Device& device, int peer, FileDescriptor socket)
      : tcp::Pair(&context, &device, peer, gloo::kNoTimeout) {
    fd_ = socket.release();
    state_ = CONNECTED;
    sendBufferSize_ = SIZE_MAX;  // or it would set the size, which ends the kernel's own tuning
  }

  bool isSending() const { return !tx_.empty(); }

  // A closed pair has no descriptor, and poll() skips it.
  pollfd interest() const {
    return {fd_, static_cast<short>(POLLIN | (isSending() ? POLLOUT : 0)), 0};
  }

  // A peer that has finished may close its socket, which matters only to a transfer with it. Gloo
  // tells those that have not begun, and this tells the rest.
  void handle(const pollfd& ready) {
    const bool writable = (ready.revents & POLLOUT) != 0 && isSending();
    if (writable) handleEvents(EPOLLOUT);
    if ((ready.revents & ~POLLOUT) != 0 && !ex_) handleEvents(EPOLLIN);
    if (ex_ && (rx_.nread > 0 || isSending())) std::rethrow_exception(ex_);
  }

  // Sends the notices that `write` has held back.
  void push() {
    const int enabled = 1;
    if (std::exchange(holdsNotices_, false))
      setsockopt(fd_, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
  }

 private:
  // Gloo announces each send and each receive. A packet costs as much as tens of kilobytes of data,
  // so the notices wait in the kernel for the next data or the next wait.
  bool write(tcp::Op& op) override {
    holdsNotices_ = op.getOpcode() != tcp::Op::SEND_UNBOUND_BUFFER;
    if (holdsNotices_ && op.nwritten == 0 && state_ == CONNECTED) {
      const ssize_t sent = ::send(fd_, &op.preamble, sizeof op.preamble, MSG_MORE | MSG_NOSIGNAL);
      op.nwritten = std::max<ssize_t>(sent, 0);
      if (op.nwritten == sizeof op.preamble) return true;
    }
    return tcp::Pair::write(op);
  }

  bool holdsNotices_ = false;
};

class Transport final : public tcp::Context {
 public:
  Transport(int rank, std::vector<FileDescriptor> sockets, Waiter& waiter)
      : tcp::Context(std::make_shared<tcp::Device>(tcp::attr()), rank,
                     static_cast<int>(sockets.size())),
        waiter_(waiter) {
    blockSigpipe();
    for (int peer = 0; peer < size; ++peer) {
      if (peer == rank) continue;
      auto pair = std::make_unique<SocketPair>(*this, *device_, peer, std::move(sockets[peer]));
      peers_.push_back(pair.get());
      pairs_[peer] = std::move(pair);
    }
    interests_.resize(peers_.size());
  }

  std::unique_ptr<gloo::transport::UnboundBuffer> createUnboundBuffer(void* address,
                                                                      size_t bytes) override;

  // Reads and writes the sockets until `done` holds.
  void progressUntil(FunctionRef<bool()> done) {
    for (Instant sleepAt = Clock::now() + kSpinFor;;) {
      for (SocketPair* pair : peers_) pair->push();
      if (done()) return;
      waiter_.throwIfFailed();
      const bool spinning = Clock::now() < sleepAt;
      if (progress(spinning ? 0 : kSleepMs)) {
        sleepAt = Clock::now() + kSpinFor;
      } else if (spinning) {
        sched_yield();
      }
    }
  }

  void flush() {
    const auto isSending = [](const SocketPair* pair) { return pair->isSending(); };
    progressUntil([&] { return std::none_of(peers_.begin(), peers_.end(), isSending); });
  }

 private:
  bool progress(int timeoutMs) {
    for (size_t index = 0; index < peers_.size(); ++index)
      interests_[index] = peers_[index]->interest();
    if (poll(interests_.data(), interests_.size(), timeoutMs) <= 0) return false;
    for (size_t index = 0; index < peers_.size(); ++index) {
      if (interests_[index].revents != 0) peers_[index]->handle(interests_[index]);
    }
    return true;
  }

  Waiter& waiter_;
  std::vector<SocketPair*> peers_;
  std::vector<pollfd> interests_;
};

// The communicator keeps the deadlines, so Gloo's own timeouts are ignored.
class PolledBuffer final : public tcp::UnboundBuffer {
 public:
  using tcp::UnboundBuffer::UnboundBuffer;

  bool waitRecv(int* rank, std::chrono::milliseconds /*timeout*/) override {
    return take(recvCompletions_, recvRank_, rank);
  }
  bool waitSend(int* rank, std::chrono::milliseconds /*timeout*/) override {
    return take(sendCompletions_, sendRank_, rank);
  }

 private:
  bool take(int& completions, const int& completedRank, int* rank) {
    static_cast<Transport&>(*context_).progressUntil([&] {
      if (completions == 0) throwIfException();
      return completions > 0;
    });
    --completions;
    if (rank != nullptr) *rank = completedRank;
    return true;
  }
};

std::unique_ptr<gloo::transport::UnboundBuffer> Transport::createUnboundBuffer(void* address,
                                                                               size_t bytes) {
  return std::make_unique<PolledBuffer>(shared_from_this(), address, bytes);
}

}  // namespace

Context::Context(int rank, std::vector<FileDescriptor> sockets, Waiter& waiter)
    : gloo::Context(rank, static_cast<int>(sockets.size())) {
  transportContext_ = std::make_shared<Transport>(rank, std::move(sockets), waiter);
}

void Context::flush() { static_cast<Transport&>(*transportContext_).flush(); }

}  // namespace collectives::over_gloo
