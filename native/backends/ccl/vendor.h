// What a collective communication library (CCL) must provide: a Vendor, which is the loaded
// library, and its Collectives for each communicator. A library for cards also implements
// device/device.h.
//
// These are thin wrappers. Staging, fallbacks, the self-check and deadlines are written once, in
// CclBackend, which is their only caller.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/host_allocation.h"
#include "core/pieces.h"
#include "core/types.h"
#include "device/copier.h"
#include "device/device.h"
#include "util/clock.h"
#include "util/function_ref.h"

namespace collectives {

class Group;
class Waiter;

// One allreduce, reduce, reduceScatter, broadcast, allgather or alltoall, on memory that the
// library can use. Both addresses are aligned to the dtype. They are equal for a broadcast, may be
// equal for an allreduce or a reduce, and otherwise overlap only as Traits allows.
struct Request {
  CollectiveType collective;
  DType dtype;  // Traits::word, unless the collective reduces
  ReduceOp op;
  int root;
  const std::byte* input;
  std::byte* output;  // null off a reduce's root, unless Traits::reduceNeedsOutput
  size_t count;       // the elements of one rank's block (per peer in an alltoall), never 0
  // With Traits::hasUneven, this may replace `count` in a reduceScatter, allgather or alltoall.
  const Pieces* pieces = nullptr;
};

// One send or receive of `count` words, never 0, with a rank other than this one.
struct P2pRequest {
  bool outgoing;
  int peer;
  std::byte* address;
  size_t count;
};

// The library's side of one communicator, on a stream of its own. It is made, used and destroyed
// on one thread. Methods throw Error.
class Collectives {
 public:
  virtual ~Collectives() = default;

  // Returns whether the library has this call. Only reduce, reduceScatter and alltoall may be
  // missing.
  virtual bool supports(CollectiveType collective) const = 0;

  // Returns whether the library has a name for this pair. The self-check tests it before its use.
  virtual bool supports(DType dtype, ReduceOp op) const = 0;

  // Queues a collective. Throws Unsupported if the library turned it down and remains usable.
  virtual void enqueue(const Request& request) = 0;

  // Queues sends and receives that progress together, at most one of each for any peer.
  virtual void enqueue(const std::vector<P2pRequest>& requests) = 0;

  // Returns whether all queued work has finished. It may block only if Traits::oneThread is false.
  virtual bool poll() = 0;

  // Events show how far the stream has got, while later work is still queued. `recordEvent` puts
  // one behind the work queued so far. `pollEvent` returns whether the oldest has been reached, and
  // if so drops it. It may block as `poll` may, but only for the work before that event. A `poll`
  // that returns true leaves the events to be polled as usual.
  virtual bool hasEvents() const { return false; }
  virtual void recordEvent() {}
  virtual bool pollEvent() { return poll(); }

  // These mean the same as Backend::wake and Backend::abandonCalls.
  virtual void wake() {}
  virtual void abandon() noexcept {}

  // With AfterFailure::Abort, ends the queued work without its results, and frees what the library
  // holds for this communicator. It may block. Only `poll` is called afterwards.
  virtual void abort() noexcept {}

  // Describes a fault that polling has found and that may be harmless, such as a link that is down,
  // or returns nothing. It is worth a warning, and may explain a timeout. Any thread may call it.
  virtual std::string trouble() const { return {}; }
};

// Which card a rank is to use.
struct CardId {
  int number = 0;     // as the library is expected to number it
  std::string busId;  // its PCI address, if the host's smi tool gave one
  // This tells it from the other cards of its host. `number` does not, if each rank sees one card.
  std::string key;
};

// The ranks that are making a communicator.
struct ConnectInfo {
  ConnectInfo(Group& group, Waiter& waiter);

  // Collective. Every rank gives some bytes and gets everyone's, in rank order.
  std::vector<std::string> allgather(const std::string& bytes) const;

  // Collective. Rank 0 calls `create`, and every rank gets the id that it returns. If it throws,
  // every rank throws, so that none enters the library to wait for a rank that will not come.
  std::string shareUniqueId(FunctionRef<std::string()> create) const;

  // The same, for an id that is a struct, which `create` fills in.
  template <typename Id, typename Create>
  Id shareUniqueIdOf(const Create& create) const {
    Id id{};
    const std::string bytes = shareUniqueId([&] {
      create(&id);
      return std::string(reinterpret_cast<const char*>(&id), sizeof id);
    });
    bytes.copy(reinterpret_cast<char*>(&id), sizeof id);
    return id;
  }

  Group& group;
  Waiter& waiter;
  const int rank;
  const int size;
  std::vector<int> hosts;     // for each rank, a number that it shares with the ranks of its host
  std::vector<int> jobRanks;  // for each rank, its rank before any split
  Device* device = nullptr;   // from this vendor's openDevice, if Traits::hasDevices
};

// The ways in which libraries differ that the backend must allow for.
struct Traits {
  // How to learn that the library has stopped using our memory, once a call has failed.
  enum class AfterFailure {
    Poll,     // Collectives::poll is called, and nothing is destroyed until it returns true.
    Abort,    // Likewise, but Collectives::abort comes first, so no work is ever stuck.
    Destroy,  // Destroying the Collectives cancels its work.
    Leak,     // Its work must not be polled again, so what that was using is never freed.
  };

  DType word = DType::Float32;     // the one dtype that data is moved as
  size_t maxCount = SIZE_MAX;      // the largest count of a Request or P2pRequest
  bool oneThread = false;          // all Collectives of the process must share a thread
  bool reduceNeedsOutput = false;  // reduce takes, and may write, an output on every rank
  bool gathersInPlace = false;     // allgather's input may be this rank's block of its output
  bool scattersInPlace = false;    // reduceScatter's output may be this rank's block of its input
  bool hasUneven = false;          // it takes Request::pieces, whose ends are within maxCount
  bool hasDevices = true;          // if not, the library works on host memory
  bool sharesDevices = false;      // several ranks of a communicator may use one device
  bool sharesQueues = false;       // the communicators of one device need a LaunchOrder
  bool exact = false;              // results must have the bits that the cpu backend gives
  bool skipsSingleRank = true;     // one rank on a card makes no communicator in the library
  size_t chunkBytes = kCardChunkBytes;  // the most that is staged at once
  AfterFailure afterFailure = AfterFailure::Poll;
  Duration closeTimeout = 0s;  // how long a rank that closes first waits for the others to close
  Duration shutdownTimeout = 10s;  // how long the process waits for Vendor::shutDown
};

// A loaded library. There is one of each for the life of the process.
class Vendor {
 public:
  virtual ~Vendor() = default;

  virtual Traits traits() const = 0;

  // Describes for people the versions of what was loaded. It acquires no card.
  virtual std::string version() const = 0;

  // Acquires a card, or adopts it from a framework. The caller keeps one Device per number, and
  // calls this on the thread that will call connect. It is needed only with Traits::hasDevices.
  virtual std::shared_ptr<Device> openDevice(const CardId& /*card*/) { return nullptr; }

  // Means the same as Backend::allocate. It is used only without Traits::hasDevices.
  virtual std::shared_ptr<HostAllocation> allocate(size_t /*bytes*/) const { return nullptr; }

  // Returns why the library cannot serve ranks placed on these hosts, or nothing if it can.
  virtual std::string checkTopology(const std::vector<int>& /*hosts*/) const { return {}; }

  // Collective. Throws on every rank if the ranks' variables would keep the library from
  // connecting.
  virtual void checkVariables(const ConnectInfo& /*info*/) const {}

  // Collective. Every rank has arrived, so it may block until the library has connected them. With
  // Traits::sharesQueues, no other communicator of these devices connects meanwhile.
  virtual std::unique_ptr<Collectives> connect(const ConnectInfo& info) = 0;

  // Called on the shared thread, and only at a clean exit with nothing pending and nothing failed.
  virtual void shutDown() noexcept {}
};

// Has `vendor` shut down at a clean exit. Call it once the library has started.
void shutDownAtExit(Vendor& vendor);

// An ErrorCode::Backend for a dtype or op that the library does not implement.
struct Unsupported : Error {
  explicit Unsupported(Error error) : Error(std::move(error)) {}
};

}  // namespace collectives
