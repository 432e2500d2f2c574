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
#include "transport/wire.h"

namespace collectives {
namespace {

constexpr size_t kMostStrangers = 64;
constexpr Duration kRedialAfter = 20ms;

struct Address {
  Address(const std::optional<std::string>& host, const std::string& door) {
    if (!host) {
      auto& local = reinterpret_cast<sockaddr_un&>(storage);
      local.sun_family = AF_UNIX;
      const size_t letters = door.copy(local.sun_path + 1, sizeof local.sun_path - 1);
      // Binding with no name at all asks the kernel for one.
      length = sizeof(sa_family_t) + (door.empty() ? 0 : 1 + letters);
      return;
    }
    addrinfo hints{};
    hints.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (getaddrinfo(host->c_str(), door.empty() ? "0" : door.c_str(), &hints, &found) != 0) {
      throw Error(ErrorCode::Rendezvous, "\"" + *host + "\" is not a network address");
    }
    length = found->ai_addrlen;
    std::memcpy(&storage, found->ai_addr, length);
    freeaddrinfo(found);
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  Descriptor openSocket() const {
    Descriptor socket(::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!socket) throw systemError(ErrorCode::Rendezvous, "open a socket");
    return socket;
  }

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

// A silent host is lost after 12 s; after 24 s at worst, since sending starts the count anew.
// The kernel answers the probes, so a stopped rank is not.
void keepAlive(int socket) {
  const std::array<std::array<int, 3>, 5> options{{{IPPROTO_TCP, TCP_NODELAY, 1},
                                                   {SOL_SOCKET, SO_KEEPALIVE, 1},
                                                   {IPPROTO_TCP, TCP_KEEPIDLE, 4},
                                                   {IPPROTO_TCP, TCP_KEEPINTVL, 2},
                                                   {IPPROTO_TCP, TCP_USER_TIMEOUT, 12'000}}};
  for (const auto& [level, name, value] : options)
    setsockopt(socket, level, name, &value, sizeof value);
}

class Wiring {
 public:
  Wiring(int rank, const Entrance& entrance, const std::vector<Contact>& contacts)
      : rank_(rank),
        entrance_(entrance),
        contacts_(contacts),
        overTcp_(contacts[rank].host.has_value()),
        greetingBytes_(greeting(rank, contacts[rank].ourTicket).size()),
        links_(contacts.size()),
        missing_(contacts.size() - 1) {
    for (int peer = 0; peer < rank; ++peer) undialled_.push_back(peer);
  }

  // Returns whether every link stands.
  bool step() {
    if (Clock::now() >= nextDial_) dialAll();
    std::vector<pollfd> waits{{entrance_.socket(), POLLIN, 0}};
    for (const Attempt& attempt : attempts_) {
      const bool toGreet = attempt.dialled && !attempt.greeted;
      waits.push_back({attempt.socket.get(), static_cast<short>(toGreet ? POLLOUT : POLLIN), 0});
    }
    poll(waits.data(), waits.size(), missing_ == 0 ? 0 : 10);
    size_t index = 0;
    attempts_.remove_if([&](Attempt& attempt) {
      if (waits[++index].revents == 0 || advance(attempt)) return false;
      if (attempt.dialled && !links_[*attempt.dialled]) undialled_.push_back(*attempt.dialled);
      return true;
    });
    if (waits[0].revents != 0) acceptSome();
    return missing_ == 0;
  }

  std::vector<Descriptor> takeLinks() { return std::move(links_); }

 private:
  struct Attempt {
    Descriptor socket;
    std::optional<int> dialled;
    bool greeted = false;
    std::string heard;
  };

  static std::string greeting(int rank, const std::string& ticket) {
    return Writer().put(rank).take() + ticket;
  }

  void dialAll() {
    nextDial_ = Clock::now() + kRedialAfter;
    undialled_.remove_if([&](int peer) {
      Address address(contacts_[peer].host, contacts_[peer].door);
      Descriptor socket = address.openSocket();
      if (connect(socket.get(), address.get(), address.length) != 0 && errno != EINPROGRESS) {
        return false;
      }
      attempts_.push_back({std::move(socket), peer, false, {}});
      return true;
    });
  }

  // No more than are safe from eviction until they have had a chance to speak.
  void acceptSome() {
    for (size_t count = 0; count < kMostStrangers; ++count) {
      Descriptor socket(
          accept4(entrance_.socket(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!socket && errno == EMFILE) throw systemError(ErrorCode::Rendezvous, "accept a rank");
      if (!socket) return;
      attempts_.push_back({std::move(socket), std::nullopt, false, {}});
      if (attempts_.size() > contacts_.size() + kMostStrangers) {
        // A real rank whose connection is dropped dials again.
        attempts_.erase(std::find_if(attempts_.begin(), attempts_.end(),
                                     [](const Attempt& attempt) { return !attempt.dialled; }));
      }
    }
  }

  // Returns whether the attempt goes on.
  bool advance(Attempt& attempt) {
    if (!overTcp_) {
      const auto peer = peerOf(attempt.socket.get());
      if (!peer || peer->uid != geteuid()) return false;
    }
    if (attempt.dialled && !attempt.greeted) return greet(attempt, *attempt.dialled);

    // Not a byte more: letters follow.
    std::string piece(greetingBytes_ - attempt.heard.size(), '\0');
    const ssize_t received = recv(attempt.socket.get(), piece.data(), piece.size(), 0);
    if (received <= 0) return received < 0 && (errno == EAGAIN || errno == EINTR);
    attempt.heard.append(piece, 0, received);
    if (attempt.heard.size() < greetingBytes_) return true;

    const int peer = attempt.dialled.value_or(Reader(attempt.heard).get<int>());
    if (proves(attempt.heard, peer) && (attempt.greeted || greet(attempt, peer))) {
      if (overTcp_) keepAlive(attempt.socket.get());
      links_[peer] = std::move(attempt.socket);
      --missing_;
    }
    return false;
  }

  bool greet(Attempt& attempt, int peer) const {
    const std::string bytes = greeting(rank_, contacts_[peer].ourTicket);
    attempt.greeted = true;
    return send(attempt.socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) ==
           static_cast<ssize_t>(bytes.size());
  }

  bool proves(const std::string& heard, int peer) const {
    if (static_cast<size_t>(peer) >= contacts_.size() || peer == rank_ || links_[peer])
      return false;
    const std::string expected = greeting(peer, contacts_[peer].theirTicket);
    // In constant time, so that a guess learns nothing.
    unsigned difference = 0;
    for (size_t index = 0; index < heard.size(); ++index) {
      difference |= static_cast<uint8_t>(heard[index] ^ expected[index]);
    }
    return difference == 0;
  }

  const int rank_;
  const Entrance& entrance_;
  const std::vector<Contact>& contacts_;
  const bool overTcp_;
  const size_t greetingBytes_;
  std::vector<Descriptor> links_;
  size_t missing_;
  std::list<int> undialled_;
  Instant nextDial_{};
  std::list<Attempt> attempts_;
};

}  // namespace

Entrance::Entrance(const std::optional<std::string>& host) {
  Address address(host, "");
  socket_ = address.openSocket();
  const bool bound = bind(socket(), address.get(), address.length) == 0;
  address.length = sizeof address.storage;
  if (!bound || listen(socket(), SOMAXCONN) != 0 ||
      getsockname(socket(), address.get(), &address.length) != 0) {
    throw systemError(ErrorCode::Rendezvous, "listen for the other ranks");
  }
  // The port lies at the same place in IPv4 and IPv6 addresses.
  door_ = host ? std::to_string(ntohs(reinterpret_cast<sockaddr_in&>(address.storage).sin_port))
               : std::string(reinterpret_cast<sockaddr_un&>(address.storage).sun_path + 1);
}

std::vector<Descriptor> wire(int rank, const Entrance& entrance,
                             const std::vector<Contact>& contacts, Waiter& waiter) {
  Wiring wiring(rank, entrance, contacts);
  // Each step rests by itself, in poll().
  waiter.poll([&] { return wiring.step(); }, kForever);
  return wiring.takeLinks();
}

std::optional<ucred> peerOf(int socket) {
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
