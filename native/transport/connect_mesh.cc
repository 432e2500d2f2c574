#include "transport/connect_mesh.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <list>

#include "core/error.h"
#include "transport/liveness.h"
#include "transport/wire.h"

namespace collectives {
namespace {

constexpr size_t kMaxUnauthenticated = 64;
constexpr Duration kRetryInterval = 20ms;

struct SocketAddress {
  SocketAddress(const std::optional<std::string>& host, const std::string& port) {
    if (!host) {
      auto& local = reinterpret_cast<sockaddr_un&>(storage);
      local.sun_family = AF_UNIX;
      const size_t nameBytes = port.copy(local.sun_path + 1, sizeof local.sun_path - 1);
      // Binding with no name at all asks the kernel for one.
      length = sizeof(sa_family_t) + (port.empty() ? 0 : 1 + nameBytes);
      return;
    }
    addrinfo hints{};
    hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (getaddrinfo(host->c_str(), port.empty() ? "0" : port.c_str(), &hints, &found) != 0) {
      throw Error(ErrorCode::Rendezvous, "\"" + *host + "\" is not a network address");
    }
    length = found->ai_addrlen;
    std::memcpy(&storage, found->ai_addr, length);
    freeaddrinfo(found);
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  FileDescriptor openSocket() const {
    FileDescriptor socket(
        ::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket) throw systemError(ErrorCode::Rendezvous, "open a socket");
    return socket;
  }

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

void configureTcp(int socket) {
  const int enabled = 1;
  setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &enabled, sizeof enabled);
  startProbing(socket);
}

class MeshConnector {
 public:
  MeshConnector(int rank, const Listener& listener, const std::vector<PeerAddress>& addresses)
      : rank_(rank),
        listener_(listener),
        addresses_(addresses),
        overTcp_(addresses[rank].host.has_value()),
        handshakeBytes_(handshake(rank, addresses[rank].ourToken).size()),
        links_(addresses.size()) {
    for (int peer = 0; peer < static_cast<int>(addresses.size()); ++peer) {
      if (!isWanted(peer)) continue;
      ++missing_;
      if (peer < rank) toConnect_.push_back(peer);
    }
  }

  // Returns whether every link is connected.
  bool step() {
    if (Clock::now() >= nextRetry_) connectAll();
    std::vector<pollfd> waits{{listener_.socket(), POLLIN, 0}};
    for (const Attempt& attempt : attempts_) {
      const bool mustSend = attempt.target && !attempt.handshakeSent;
      waits.push_back({attempt.socket.get(), static_cast<short>(mustSend ? POLLOUT : POLLIN), 0});
    }
    poll(waits.data(), waits.size(), 0);
    size_t index = 0;
    attempts_.remove_if([&](Attempt& attempt) {
      if (waits[++index].revents == 0 || advance(attempt)) return false;
      if (attempt.target && !links_[*attempt.target]) toConnect_.push_back(*attempt.target);
      return true;
    });
    if (waits[0].revents != 0) acceptSome();
    return missing_ == 0;
  }

  std::vector<FileDescriptor> takeLinks() { return std::move(links_); }

 private:
  struct Attempt {
    FileDescriptor socket;
    std::optional<int> target;
    bool handshakeSent = false;
    std::string received;
  };

  static std::string handshake(int rank, const std::string& token) {
    return Writer().put(rank).take() + token;
  }

  bool isWanted(int peer) const { return peer != rank_ && !addresses_[peer].theirToken.empty(); }

  void connectAll() {
    nextRetry_ = Clock::now() + kRetryInterval;
    toConnect_.remove_if([&](int peer) {
      SocketAddress address(addresses_[peer].host, addresses_[peer].port);
      FileDescriptor socket = address.openSocket();
      if (connect(socket.get(), address.get(), address.length) != 0 && errno != EINPROGRESS) {
        return false;
      }
      attempts_.push_back({std::move(socket), peer, false, {}});
      return true;
    });
  }

  // This accepts only so many at once, so that none is evicted before it could send its handshake.
  void acceptSome() {
    for (size_t count = 0; count < kMaxUnauthenticated; ++count) {
      FileDescriptor socket(
          accept4(listener_.socket(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!socket && errno == EMFILE) throw systemError(ErrorCode::Rendezvous, "accept a rank");
      if (!socket) return;
      attempts_.push_back({std::move(socket), std::nullopt, false, {}});
      if (attempts_.size() > addresses_.size() + kMaxUnauthenticated) {
        // A real rank whose connection is dropped connects again.
        attempts_.erase(std::find_if(attempts_.begin(), attempts_.end(),
                                     [](const Attempt& attempt) { return !attempt.target; }));
      }
    }
  }

  // Returns whether the attempt goes on.
  bool advance(Attempt& attempt) {
    if (!overTcp_) {
      const auto peer = peerCredentials(attempt.socket.get());
      if (!peer || peer->uid != geteuid()) return false;
    }
    if (attempt.target && !attempt.handshakeSent) return sendHandshake(attempt, *attempt.target);

    // Read only the handshake, since messages follow it.
    std::string piece(handshakeBytes_ - attempt.received.size(), '\0');
    const ssize_t bytes = recv(attempt.socket.get(), piece.data(), piece.size(), 0);
    if (bytes <= 0) return bytes < 0 && (errno == EAGAIN || errno == EINTR);
    attempt.received.append(piece, 0, bytes);
    if (attempt.received.size() < handshakeBytes_) return true;

    const int peer = attempt.target.value_or(Reader(attempt.received).get<int>());
    if (authenticates(attempt.received, peer) &&
        (attempt.handshakeSent || sendHandshake(attempt, peer))) {
      if (overTcp_) configureTcp(attempt.socket.get());
      links_[peer] = std::move(attempt.socket);
      --missing_;
    }
    return false;
  }

  bool sendHandshake(Attempt& attempt, int peer) const {
    const std::string bytes = handshake(rank_, addresses_[peer].ourToken);
    attempt.handshakeSent = true;
    return send(attempt.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) ==
           static_cast<ssize_t>(bytes.size());
  }

  bool authenticates(const std::string& received, int peer) const {
    if (static_cast<size_t>(peer) >= addresses_.size() || !isWanted(peer) || links_[peer])
      return false;
    const std::string expected = handshake(peer, addresses_[peer].theirToken);
    // The comparison takes constant time, so that a wrong guess learns nothing.
    unsigned difference = 0;
    for (size_t index = 0; index < received.size(); ++index) {
      difference |= static_cast<uint8_t>(received[index] ^ expected[index]);
    }
    return difference == 0;
  }

  const int rank_;
  const Listener& listener_;
  const std::vector<PeerAddress>& addresses_;
  const bool overTcp_;
  const size_t handshakeBytes_;
  std::vector<FileDescriptor> links_;
  size_t missing_ = 0;
  std::list<int> toConnect_;
  Instant nextRetry_{};
  std::list<Attempt> attempts_;
};

}  // namespace

Listener::Listener(const std::optional<std::string>& host) : host_(host) {
  SocketAddress address(host, "");
  socket_ = address.openSocket();
  const bool bound = bind(socket(), address.get(), address.length) == 0;
  address.length = sizeof address.storage;
  if (!bound || listen(socket(), SOMAXCONN) != 0 ||
      getsockname(socket(), address.get(), &address.length) != 0) {
    throw systemError(ErrorCode::Rendezvous, "listen for the other ranks");
  }
  // The port lies at the same place in IPv4 and IPv6 addresses.
  port_ = host ? std::to_string(ntohs(reinterpret_cast<sockaddr_in&>(address.storage).sin_port))
               : std::string(reinterpret_cast<sockaddr_un&>(address.storage).sun_path + 1);
}

std::vector<FileDescriptor> connectMesh(int rank, const Listener& listener,
                                        const std::vector<PeerAddress>& addresses, Waiter& waiter) {
  MeshConnector connector(rank, listener, addresses);
  waiter.poll([&] { return connector.step(); }, 0s);
  return connector.takeLinks();
}

std::optional<ucred> peerCredentials(int socket) {
  ucred credentials{};
  socklen_t length = sizeof credentials;
  // A socket with no Unix peer answers with the user -1.
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &length) != 0 ||
      credentials.uid == static_cast<uid_t>(-1)) {
    return std::nullopt;
  }
  return credentials;
}

}  // namespace collectives
