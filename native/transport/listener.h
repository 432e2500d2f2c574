// Socket addresses, and the socket on which a rank accepts links from its peers.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "util/clock.h"
#include "util/file_descriptor.h"

namespace collectives {

// A numeric IP address with a port or, with no host, the name of an abstract Unix socket.
struct SocketAddress {
  SocketAddress(const std::optional<std::string>& host, const std::string& port);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  FileDescriptor openSocket() const;

  sockaddr_storage storage{};
  socklen_t length = sizeof storage;
};

// This rank's end of its links. With no host, they are Unix sockets, and the rest does not apply.
struct LinkSettings {
  std::optional<std::string> host;  // the numeric address on which it listens
  int firstPort = 0;                // Port 0 lets the kernel choose.
  int lastPort = 0;
  Duration hostTimeout = kForever;
};

// Where a rank accepts links: a TCP port, or a nameless Unix socket.
class Listener {
 public:
  explicit Listener(LinkSettings settings);

  const LinkSettings& settings() const { return settings_; }
  // Returns the TCP port, or the name that the kernel gave the Unix socket.
  const std::string& port() const { return port_; }
  int socket() const { return socket_.get(); }

 private:
  bool listenOn(int port);

  LinkSettings settings_;
  FileDescriptor socket_;
  std::string port_;
};

}  // namespace collectives
