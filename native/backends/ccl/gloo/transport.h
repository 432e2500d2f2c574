// Gloo's TCP transport, over sockets that we have connected and driven by the calling thread. As it
// comes, it listens on a port that trusts any caller, and its I/O thread ends the process on an
// error. The wire protocol remains Gloo's. This leans on protected members, so the version is
// fixed.
#pragma once

#include <gloo/context.h>

#include <memory>
#include <vector>

#include "runtime/waiter.h"
#include "util/file_descriptor.h"

namespace collectives::over_gloo {

class Context final : public gloo::Context {
 public:
  // Every wait ends with Interrupted once `waiter` has failed.
  Context(int rank, std::vector<FileDescriptor> sockets, Waiter& waiter);

  // Waits until the kernel has all that was sent, since nothing sends in the background.
  void flush();
};

}  // namespace collectives::over_gloo
