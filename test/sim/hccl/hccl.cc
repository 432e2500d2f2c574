// HCCL: communicators, collectives and groups.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/process.h"
#include "core/traffic.h"
#include "hccl/api.h"
#include "hccl/state.h"

using namespace standin;

namespace {

constexpr size_t kIdLength = 152;
constexpr auto kCoordinatorTimeout = std::chrono::seconds(120);
constexpr size_t kHardwareQueues = 3;
constexpr size_t kGroupLimit = 1024;

thread_local char hcclMessage[256];

constexpr Library kHccl{hcclSystemError, hcclInvalidArgument,
                        [](int code, const std::string& message) {
                          std::snprintf(hcclMessage, sizeof hcclMessage, "%s", message.c_str());
                          if (code == hcclInternalError && message == kInjected)
                            hcclDisabled = true;
                        }};

void verify(bool condition, const char* what) {
  if (condition) return;
  std::fprintf(stderr, "The condition [ %s ] failed\n", what);
  hcclDisabled = true;
  throw Misuse{std::string("an internal check failed: ") + what, hcclInternalError};
}

int hccl(const char* function, const std::function<void()>& body) {
  return serve(kHccl, function, [&] {
    static const uint64_t thread = threadNumber();
    require(thread == threadNumber(), "HCCL was called on a second thread", hcclInvalidUsage);
    if (hcclDisabled) throw Status{hcclInternalError, "HCCL is disabled by an earlier failure"};
    verify(acquiredCard, "a device is acquired");
    body();
  });
}

std::shared_ptr<Fabric> fabricOf(void* comm) {
  const Device::Communicator* communicator = acquiredCard->findCommunicator(comm);
  require(communicator, "this is no live communicator");
  return communicator->fabric;
}

Type typeOf(int type) {
  if (type == hcclFloat32) return Type::Single;
  if (type == hcclFloat16) return Type::Half;
  if (type == hcclBfloat16) return Type::Brain;
  if (STAND_IN_RELEASE >= 20 && type == hcclInt32) return Type::Int;
  if (STAND_IN_RELEASE >= 20 && type == hcclUint32) return Type::Unsigned;
  throw Status{hcclInvalidArgument, "the data type is not supported"};
}

Fold foldOf(int op) {
  if (op == hcclSum) return Fold::Add;
  if (op == hcclMin) return Fold::Least;
  if (op == hcclMax) return Fold::Greatest;
  throw Status{hcclInvalidArgument, "the reduction is not supported"};
}

int ranksPerHost(const Fabric& fabric) {
  int count = 0;
  for (int rank = 0; rank < fabric.size; ++rank) {
    count += fabric.seat(rank).host == fabric.seat(fabric.rank).host;
  }
  return count;
}

// The real library assumes this layout, and does not always notice another.
void requireEqualRuns(const Fabric& fabric) {
  const int run = ranksPerHost(fabric);
  bool equal = fabric.size % run == 0;
  for (int rank = 1; rank < fabric.size; ++rank) {
    equal &= (fabric.seat(rank).host != fabric.seat(rank - 1).host) == (rank % run == 0);
  }
  require(equal, "the hosts lack equal runs of consecutive ranks", hcclInternalError);
}

// A stream is tied to a hardware queue at its first job, and a queue runs its jobs in order.
void submit(void* stream, Work work) {
  static auto& queueOf = *new std::map<void*, size_t>;
  static auto* const lastJobs = new Mark[kHardwareQueues];
  Mark& last = lastJobs[queueOf.emplace(stream, queueOf.size() % kHardwareQueues).first->second];
  work.after = last;
  last = acquiredCard->stream(stream).push(std::move(work));
}

// Outside a group, each call is a group of its own.
class Group {
 public:
  void start() { ++depth_; }

  void end() {
    require(depth_ > 0, "no group is open", hcclInvalidUsage);
    if (--depth_ == 0) flush();
  }

  void add(void* comm, void* stream, Collective collective) {
    collective.blockInPlace = true;
    Work work = collectiveWork(*acquiredCard, fabricOf(comm), collective);
    admit(stream);
    collectives_.emplace_back(stream, std::move(work));
    if (depth_ == 0) flush();
  }

  void add(void* comm, void* stream, const Transfer& transfer) {
    const int size = fabricOf(comm)->size;
    require(transfer.peer >= 0 && transfer.peer < size, "the peer is out of range");
    admit(stream);
    transfers_[{comm, stream}].push_back(transfer);
    if (depth_ == 0) flush();
  }

 private:
  void admit(void* stream) {
    require(acquiredCard->hasStream(stream), "this is no live stream", hcclInvalidUsage);
    require(calls_ < kGroupLimit, "the group holds too many calls", hcclInvalidUsage);
    ++calls_;
  }

  // Collectives go first, whatever the order of the calls.
  void flush() {
    calls_ = 0;
    const auto transfers = std::exchange(transfers_, {});
    for (auto& [stream, work] : std::exchange(collectives_, {})) submit(stream, std::move(work));
    for (const auto& [route, list] : transfers) {
      const std::shared_ptr<Fabric> fabric = fabricOf(route.first);
      verifyOwnTransfers(fabric->rank, list);
      Work work = transferWork(*acquiredCard, fabric, list);
      openWires(*fabric, list);
      submit(route.second, std::move(work));
    }
  }

  static void verifyOwnTransfers(int rank, const std::vector<Transfer>& list) {
    std::vector<std::pair<size_t, Type>> sides[2];
    for (const Transfer& transfer : list) {
      if (transfer.peer == rank)
        sides[transfer.sending].emplace_back(transfer.count, transfer.type);
    }
    verify(sides[0] == sides[1], "a rank's sends to itself match its receives");
  }

  // The first exchange with a card at another position on another host blocks the thread.
  static void openWires(Fabric& fabric, const std::vector<Transfer>& list) {
    const int run = ranksPerHost(fabric);
    std::vector<int> peers;
    for (const Transfer& transfer : list) {
      const int peer = transfer.peer;
      if (peer / run == fabric.rank / run || peer % run == fabric.rank % run) continue;
      fabric.wire(fabric.rank, peer).opened = 1;
      fabric.ring(peer);
      peers.push_back(peer);
    }
    const auto opened = [&](int peer) { return fabric.wire(peer, fabric.rank).opened != 0; };
    fabric.sleepUntil([&] { return std::all_of(peers.begin(), peers.end(), opened); }, {});
  }

  int depth_ = 0;
  size_t calls_ = 0;
  std::vector<std::pair<void*, Work>> collectives_;
  std::map<std::pair<void*, void*>, std::vector<Transfer>> transfers_;
};

Group& group = *new Group;

void destroy(void* comm) {
  acquiredCard->drain(fabricOf(comm).get());
  acquiredCard->removeCommunicator(comm);
}

}  // namespace

int hcclGetVersion(int* version) {
  return serve(kHccl, __func__, [&] { *version = 2604; });
}

const char* hcclGetErrorString(int result) {
  switch (result) {
    case hcclSystemError:
      return "System error";
    case hcclInternalError:
      return "Internal error";
    case hcclInvalidArgument:
      return "Invalid argument";
    case hcclInvalidUsage:
      return "Invalid usage";
    default:
      return result == 0 ? "Success" : "Unknown error";
  }
}

#if STAND_IN_RELEASE >= 21
const char* hcclGetLastErrorMessage() { return hcclMessage[0] ? hcclMessage : nullptr; }
const char* hcclCommGetAsyncErrorMessage(void* /*comm*/) { return nullptr; }
#endif

int hcclGetUniqueId(hcclUniqueId* id) {
  return hccl(__func__, [&] {
    const Ticket ticket = Ticket::issue();
    std::memset(id->internal, 0, sizeof id->internal);
    std::memcpy(id->internal + kIdLength - sizeof ticket, &ticket, sizeof ticket);
    id->length = kIdLength;
  });
}

int hcclCommInitRank(void** comm, int size, hcclUniqueId id, int rank) {
  return hccl(__func__, [&] {
    verify(id.length == kIdLength, "the id has the right length");
    Ticket ticket{};
    std::memcpy(&ticket, id.internal + kIdLength - sizeof ticket, sizeof ticket);
    const auto deadline = std::chrono::steady_clock::now() + kCoordinatorTimeout;
    auto fabric = Fabric::join(ticket, rank, size, acquiredCard->index(), deadline);
    if (!fabric) throw Status{hcclInternalError, "the handshake with the coordinator failed"};
    requireEqualRuns(*fabric);
    *comm = acquiredCard->addCommunicator(std::move(fabric));
  });
}

int hcclCommFinalize(void* comm) {
  return hccl(__func__, [&] { acquiredCard->drain(fabricOf(comm).get()); });
}

int hcclCommDestroy(void* comm) {
  return hccl(__func__, [&] { destroy(comm); });
}

// It waits for queued work too.
int hcclCommAbort(void* comm) {
  return hccl(__func__, [&] { destroy(comm); });
}

int hcclCommGetAsyncError(void* comm, int* result) {
  constexpr int kPortDown = 16;
  return hccl(__func__, [&] {
    fabricOf(comm);
    *result = hasQuirk("port-down") ? kPortDown : 0;
  });
}

int hcclCommCount(void* comm, int* size) {
  return hccl(__func__, [&] { *size = fabricOf(comm)->size; });
}

int hcclCommUserRank(void* comm, int* rank) {
  return hccl(__func__, [&] { *rank = fabricOf(comm)->rank; });
}

int hcclAllReduce(const void* send, void* receive, size_t count, int type, int op, void* comm,
                  void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream, {Pattern::AllReduce, send, receive, count, typeOf(type), foldOf(op)});
  });
}

int hcclReduce(const void* send, void* receive, size_t count, int type, int op, int root,
               void* comm, void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream,
              {Pattern::Reduce, send, receive, count, typeOf(type), foldOf(op), root});
  });
}

int hcclReduceScatter(const void* send, void* receive, size_t count, int type, int op, void* comm,
                      void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream,
              {Pattern::ReduceScatter, send, receive, count, typeOf(type), foldOf(op)});
  });
}

int hcclBroadcast(const void* send, void* receive, size_t count, int type, int root, void* comm,
                  void* stream) {
  return hccl(__func__, [&] {
    require(acquiredCard->memory().holds(static_cast<const std::byte*>(send), 1),
            "both addresses must be on the card, on every rank");
    group.add(comm, stream,
              {Pattern::Broadcast, send, receive, count, typeOf(type), Fold::None, root});
  });
}

int hcclAllGather(const void* send, void* receive, size_t count, int type, void* comm,
                  void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream, Collective{Pattern::AllGather, send, receive, count, typeOf(type)});
  });
}

int hcclAlltoAll(const void* send, void* receive, size_t count, int type, void* comm,
                 void* stream) {
  return hccl(__func__, [&] {
    const size_t size = fabricOf(comm)->size;
    require(count % size == 0, "the count is the whole buffer's, and must divide among the ranks");
    verify(size == 1 || send != receive, "an all-to-all is not in place");
    group.add(comm, stream,
              Collective{Pattern::AllToAll, send, receive, count / size, typeOf(type)});
  });
}

int hcclSend(const void* send, size_t count, int type, int peer, void* comm, void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream, Transfer{true, send, count, typeOf(type), peer});
  });
}

int hcclRecv(void* receive, size_t count, int type, int peer, void* comm, void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream, Transfer{false, receive, count, typeOf(type), peer});
  });
}

int hcclGroupStart() {
  return hccl(__func__, [] { group.start(); });
}

int hcclGroupEnd() {
  return hccl(__func__, [] { group.end(); });
}

int hcclBarrier(void* /*comm*/, void* /*stream*/) {
  return hccl(__func__, [] { throw Status{hcclUnsupported, "the barrier is a stub"}; });
}
