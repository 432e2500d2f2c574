#include "transport/listener.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "core/error.h"

namespace collectives {

SocketAddress::SocketAddress(const std::optional<std::string>& host, const std::string& port) {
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
  if (getaddrinfo(host->c_str(), port.c_str(), &hints, &found) != 0) {
    throw Error(ErrorCode::Rendezvous, "\"" + *host + "\" is not a network address");
  }
  length = found->ai_addrlen;
  std::memcpy(&storage, found->ai_addr, length);
  freeaddrinfo(found);
}

FileDescriptor SocketAddress::openSocket() const {
  FileDescriptor socket(::socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket) throw systemError(ErrorCode::Rendezvous, "open a socket");
  return socket;
}

Listener::Listener(LinkSettings settings) : settings_(std::move(settings)) {
  for (int port = settings_.firstPort; port <= settings_.lastPort; ++port) {
    if (listenOn(port)) return;
  }
  throw Error(ErrorCode::Rendezvous,
              "Every port from " + std::to_string(settings_.firstPort) + " to " +
                  std::to_string(settings_.lastPort) +
                  " is in use. COLLECTIVES_PORT_RANGE needs a port for each rank of this host, and "
                  "one more");
}

// Returns false if the port is in use.
bool Listener::listenOn(int port) {
  const bool overTcp = settings_.host.has_value();
  SocketAddress address(settings_.host, overTcp ? std::to_string(port) : "");
  socket_ = address.openSocket();
  // The links that were accepted on a port must not keep it from the next communicator.
  const int reuses = port != 0 ? 1 : 0;
  setsockopt(socket(), SOL_SOCKET, SO_REUSEADDR, &reuses, sizeof reuses);
  const bool bound = bind(socket(), address.get(), address.length) == 0;
  address.length = sizeof address.storage;
  if (!bound || listen(socket(), SOMAXCONN) != 0 ||
      getsockname(socket(), address.get(), &address.length) != 0) {
    if (errno == EADDRINUSE && port != 0) return false;
    throw systemError(ErrorCode::Rendezvous, "listen for the other ranks");
  }
  // The port lies at the same place in IPv4 and IPv6 addresses.
  port_ = overTcp ? std::to_string(ntohs(reinterpret_cast<sockaddr_in&>(address.storage).sin_port))
                  : std::string(reinterpret_cast<sockaddr_un&>(address.storage).sun_path + 1);
  return true;
}

}  // namespace collectives
