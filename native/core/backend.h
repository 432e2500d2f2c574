#pragma once

#include <memory>
#include <string>

#include "core/call.h"
#include "core/host_allocation.h"
#include "runtime/executor.h"
#include "runtime/waiter.h"

namespace collectives {

class Group;

// Moves and reduces the arrays of one communicator. Its queue calls it from one thread at a time,
// but for the const methods and `wake`, which any thread may call.
// An Error fails the communicator, unless it is Recoverable.
class Backend {
 public:
  enum class Threading {
    Caller,     // it starts a call there, and finishes a long one on a thread of its own
    OwnThread,  // this and the next call a library, which may never return
    SharedThread,
  };

  virtual ~Backend() = default;

  virtual Threading threading() const = 0;

  // Collective. `group` outlives the backend.
  virtual void open(Group& group, Waiter& waiter) = 0;

  // These return false when the Waiter turns them off the caller's thread, and are then called
  // again in the background with the same argument.
  virtual bool run(const Call& call, Waiter& waiter) = 0;
  // Only transfers with other ranks.
  virtual bool run(Batch& batch, Waiter& waiter) = 0;
  // What a rank sends to itself. Always in the background.
  virtual void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) = 0;

  // An unopened backend of the same kind, for a part of this group.
  virtual std::unique_ptr<Backend> createChild() const = 0;

  // Zeroed memory that this backend moves fastest, or null if ordinary memory is as good.
  virtual std::shared_ptr<HostAllocation> allocate(size_t bytes) const = 0;

  // How a pair is reduced: "native", "composed", "distrusted" or "untried".
  virtual const char* route(DType /*dtype*/, ReduceOp /*op*/) const { return "native"; }

  // For counting what an algorithm costs, where timing cannot show it.
  struct ByteCounts {
    uint64_t movedBytes = 0;  // read and written by this rank so far
    uint64_t sharedBytes = 0;
  };
  virtual ByteCounts traffic() const { return {}; }

  // Ends any sleep that is not on the queue's strand.
  virtual void wake() {}

  // The current call has failed and is about to settle: nothing may write to its arrays again.
  virtual void abandonCall() noexcept = 0;

  // Lets go of everything, unless a library may still touch it or the last call's arrays. It then
  // returns false, and is called again from time to time.
  virtual bool close() noexcept = 0;
};

}  // namespace collectives
