// Connects every pair of ranks after the rendezvous. Each rank connects to those below it, and the
// two ends authenticate with tokens that are good for this one link only.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>
#include <vector>

#include "runtime/waiter.h"
#include "util/file_descriptor.h"

namespace collectives {

// Where a rank accepts links: a TCP port or, with no host, a nameless Unix socket.
class Listener {
 public:
  // `host` is a numeric address.
  explicit Listener(const std::optional<std::string>& host);

  const std::optional<std::string>& host() const { return host_; }
  // Returns the TCP port, or the name that the kernel gave the Unix socket.
  const std::string& port() const { return port_; }
  int socket() const { return socket_.get(); }

 private:
  std::optional<std::string> host_;
  FileDescriptor socket_;
  std::string port_;
};

struct PeerAddress {
  std::optional<std::string> host;
  std::string port;
  std::string ourToken;
  std::string theirToken;  // of the same length, or empty for a rank that is to have no link
};

// Returns a socket for each other rank. It keeps trying until the Waiter is interrupted, because
// the rendezvous is still open and knows better which rank has been lost.
std::vector<FileDescriptor> connectMesh(int rank, const Listener& listener,
                                        const std::vector<PeerAddress>& addresses, Waiter& waiter);

// Identifies the process at the other end of a Unix socket.
std::optional<ucred> peerCredentials(int socket);

}  // namespace collectives
