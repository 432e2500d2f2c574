// A library's collectives: the second of the two interfaces that a vendor implements.
// Staging, composing, proofs and deadlines are the backend's job, not the vendor's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/error.h"
#include "core/types.h"
#include "device/device.h"

namespace collectives {

// One collective on card memory: allreduce, reduce, reduceScatter, broadcast, allgather or
// alltoall. Both addresses are valid on every rank, and aligned to the dtype. They are equal for a
// broadcast, may be equal for an allreduce or a reduce, and otherwise do not overlap.
struct Request {
  CollectiveType collective;
  DType dtype;  // Traits::word, unless the operation reduces
  ReduceOp op;
  int root;
  const std::byte* input;
  std::byte* output;  // null off a reduce's root, unless Traits::reduceNeedsOutput
  size_t count;       // elements of one rank's block (per peer in an alltoall); never 0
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

  // Whether the library has this call. Only reduce, reduceScatter and alltoall may be missing.
  virtual bool supports(CollectiveType collective) const = 0;

  // Whether the library has a name for this pair. The backend proves it before trusting it.
  virtual bool supports(DType dtype, ReduceOp op) const = 0;

  // Queues a collective. Throws a Unsupported if the library turned it down and remains usable.
  virtual void enqueue(const Request& request) = 0;

  // Queues messages that progress together: at most one each way for any peer.
  virtual void enqueue(const std::vector<P2pRequest>& requests) = 0;

  // Whether all queued work has finished. It may block only if Traits::oneThread is false.
  // After a failure the backend goes on asking, and destroys nothing until the answer is yes.
  virtual bool poll() = 0;
};

class Group;

// The ranks that are making a communicator.
struct ConnectInfo {
  int rank;
  int size;
  std::vector<int> hosts;     // for each rank, a number that it shares with the ranks of its host
  std::vector<int> jobRanks;  // for each rank, its rank before any split
  // Every rank gives some bytes and gets everyone's, in rank order.
  std::function<std::vector<std::string>(const std::string&)> allgather;
  Group* group = nullptr;  // for the mock, which has no other wire between its cards
};

struct Traits {
  DType word = DType::Float32;     // the one type that data is moved as
  size_t maxCount = SIZE_MAX;      // the largest count of a Request or P2pRequest
  bool oneThread = false;          // all Collectives of the process must share a thread
  bool reduceNeedsOutput = false;  // reduce takes, and may write, an output on every rank
  bool usesHostMemory = false;     // the "card" is the host, so arrays need no staging
  bool cancellable = false;        // destroying a Collectives drops its queued work
  bool sharesQueues = false;       // communicators on one card must take turns (turns.h)
  bool sharesCards = false;        // several ranks of a communicator may use one card
};

// A loaded library. There is one of each for the life of the process.
class Vendor {
 public:
  virtual ~Vendor() = default;

  virtual Traits traits() const = 0;

  // For people: the versions of whatever was loaded. Acquires nothing.
  virtual std::string version() const = 0;

  // Acquires the card that the library knows by `number`, or adopts it from a framework. The
  // caller keeps one Device per number, and calls this on the thread that will call connect.
  virtual std::shared_ptr<Device> openDevice(int number) = 0;

  // Why the library cannot serve ranks placed on these hosts, or nothing if it can.
  virtual std::string checkTopology(const std::vector<int>& /*hosts*/) const { return {}; }

  // Collective. Every rank has arrived, so it may block until the library has connected them. With
  // Traits::sharesQueues, no other communicator of these cards connects meanwhile.
  virtual std::unique_ptr<Collectives> connect(Device& card, const ConnectInfo& info) = 0;

  // Called on the shared thread, and only at a clean exit with nothing pending and nothing failed.
  virtual void shutDown() noexcept {}
};

// An ErrorCode::Backend for a dtype or op that the library does not implement.
struct Unsupported : Error {
  explicit Unsupported(Error error) : Error(std::move(error)) {}
};

}  // namespace collectives
