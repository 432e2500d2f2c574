// hierarchical/ runs collectives on two levels: the cpu backend within each host, and an engine for
// the network between hosts. One rank of each host, its leader, exchanges the host's data with the
// other leaders, so that the data crosses the network once for each host.
//
// CclBackend uses it as it would a library, on the communicator's own thread.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backends/ccl/vendor.h"
#include "runtime/waiter.h"
#include "util/file_descriptor.h"

namespace collectives::hierarchical {

// What the upper level needs of an engine. Each call blocks until it has finished, waits only while
// the Waiter has not failed, and leaves nothing running.
class Network {
 public:
  virtual ~Network() = default;

  // An allreduce with any op but avg, a broadcast, an allgather or an alltoall.
  virtual void run(const Request& request) = 0;
  virtual void run(const std::vector<P2pRequest>& requests) = 0;
  // `all` has a block for each rank, of these sizes. Each rank gives its own and gets the others.
  virtual void allgatherv(std::byte* all, const std::vector<size_t>& bytes) = 0;
};

// Makes an engine for ranks that these sockets connect. There is none for `rank` itself.
using CreateNetwork = std::unique_ptr<Network> (*)(int rank, std::vector<FileDescriptor> sockets,
                                                   Waiter& waiter);

// A vendor that uses `connect` has these traits, and this memory for alloc().
Traits traits();
std::shared_ptr<HostAllocation> allocate(size_t bytes);

// Collective.
std::unique_ptr<Collectives> connect(const ConnectInfo& info, CreateNetwork createNetwork);

}  // namespace collectives::hierarchical
