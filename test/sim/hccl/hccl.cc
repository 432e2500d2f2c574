// HCCL: communicators, collectives and groups.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "core/operations.h"
#include "core/process.h"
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
    if (terminated) throw Status{hcclInternalError, "a signal has stopped Synapse"};
    if (hcclDisabled) throw Status{hcclInternalError, "HCCL is disabled by an earlier failure"};
    verify(acquiredCard, "a device is acquired");
    body();
  });
}

std::shared_ptr<Interconnect> interconnectOf(void* comm) {
  const Device::Communicator* communicator = acquiredCard->findCommunicator(comm);
  require(communicator, "this is no live communicator");
  return communicator->interconnect;
}

Type typeOf(int type) {
  if (type == hcclFloat32) return Type::Float32;
  if (type == hcclFloat16) return Type::Float16;
  if (type == hcclBfloat16) return Type::Bfloat16;
  if (STAND_IN_RELEASE >= 20 && type == hcclInt32) return Type::Int32;
  if (STAND_IN_RELEASE >= 20 && type == hcclUint32) return Type::Uint32;
  throw Status{hcclInvalidArgument, "the data type is not supported"};
}

ReduceOp reduceOpOf(int op) {
  if (op == hcclSum) return ReduceOp::Sum;
  if (op == hcclMin) return ReduceOp::Min;
  if (op == hcclMax) return ReduceOp::Max;
  throw Status{hcclInvalidArgument, "the reduction is not supported"};
}

int ranksPerHost(const Interconnect& interconnect) {
  int count = 0;
  for (int rank = 0; rank < interconnect.size; ++rank) {
    count += interconnect.region(rank).host == interconnect.region(interconnect.rank).host;
  }
  return count;
}

// The real library assumes that every host has the same number of consecutive ranks, and does not
// always notice when that is false.
void requireEqualRuns(const Interconnect& interconnect) {
  const int run = ranksPerHost(interconnect);
  bool equal = interconnect.size % run == 0;
  for (int rank = 1; rank < interconnect.size; ++rank) {
    equal &=
        (interconnect.region(rank).host != interconnect.region(rank - 1).host) == (rank % run == 0);
  }
  require(equal, "the hosts lack equal runs of consecutive ranks", hcclInternalError);
}

// A stream is tied to a hardware queue at its first job, and a queue runs its jobs in order.
void submit(void* stream, Work work) {
  static auto& queueOf = *new std::map<void*, size_t>;
  static auto* const lastJobs = new StreamPoint[kHardwareQueues];
  StreamPoint& last =
      lastJobs[queueOf.emplace(stream, queueOf.size() % kHardwareQueues).first->second];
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
    Work work = collectiveWork(*acquiredCard, interconnectOf(comm), collective);
    admit(stream);
    collectives_.emplace_back(stream, std::move(work));
    if (depth_ == 0) flush();
  }

  void add(void* comm, void* stream, const Transfer& transfer) {
    const int size = interconnectOf(comm)->size;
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
      const std::shared_ptr<Interconnect> interconnect = interconnectOf(route.first);
      verifyOwnTransfers(interconnect->rank, list);
      Work work = transferWork(*acquiredCard, interconnect, list);
      openLinks(*interconnect, list);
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
  static void openLinks(Interconnect& interconnect, const std::vector<Transfer>& list) {
    const int run = ranksPerHost(interconnect);
    std::vector<int> peers;
    for (const Transfer& transfer : list) {
      const int peer = transfer.peer;
      if (peer / run == interconnect.rank / run || peer % run == interconnect.rank % run) continue;
      interconnect.link(interconnect.rank, peer).opened = 1;
      interconnect.wake(peer);
      peers.push_back(peer);
    }
    const auto opened = [&](int peer) {
      return interconnect.link(peer, interconnect.rank).opened != 0;
    };
    interconnect.sleepUntil([&] { return std::all_of(peers.begin(), peers.end(), opened); }, {});
  }

  int depth_ = 0;
  size_t calls_ = 0;
  std::vector<std::pair<void*, Work>> collectives_;
  std::map<std::pair<void*, void*>, std::vector<Transfer>> transfers_;
};

Group& group = *new Group;

void destroy(void* comm) {
  acquiredCard->drain(interconnectOf(comm).get());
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
    const UniqueId uniqueId = UniqueId::create();
    std::memset(id->internal, 0, sizeof id->internal);
    std::memcpy(id->internal + kIdLength - sizeof uniqueId, &uniqueId, sizeof uniqueId);
    id->length = kIdLength;
  });
}

int hcclCommInitRank(void** comm, int size, hcclUniqueId id, int rank) {
  return hccl(__func__, [&] {
    installHandlers();
    if (hasQuirk("no-scale-out") && size > 1) throw Status{hcclInternalError, "no ports"};
    verify(id.length == kIdLength, "the id has the right length");
    UniqueId uniqueId{};
    std::memcpy(&uniqueId, id.internal + kIdLength - sizeof uniqueId, sizeof uniqueId);
    const auto deadline = std::chrono::steady_clock::now() + kCoordinatorTimeout;
    auto interconnect = Interconnect::join(uniqueId, rank, size, acquiredCard->index(), deadline);
    if (!interconnect) throw Status{hcclInternalError, "the handshake with the coordinator failed"};
    requireEqualRuns(*interconnect);
    *comm = acquiredCard->addCommunicator(std::move(interconnect));
  });
}

int hcclCommFinalize(void* comm) {
  return hccl(__func__, [&] { acquiredCard->drain(interconnectOf(comm).get()); });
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
    interconnectOf(comm);
    *result = hasQuirk("port-down") ? kPortDown : 0;
  });
}

int hcclCommCount(void* comm, int* size) {
  return hccl(__func__, [&] { *size = interconnectOf(comm)->size; });
}

int hcclCommUserRank(void* comm, int* rank) {
  return hccl(__func__, [&] { *rank = interconnectOf(comm)->rank; });
}

int hcclAllReduce(const void* send, void* receive, size_t count, int type, int op, void* comm,
                  void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream,
              {CollectiveType::AllReduce, send, receive, count, typeOf(type), reduceOpOf(op)});
  });
}

int hcclReduce(const void* send, void* receive, size_t count, int type, int op, int root,
               void* comm, void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream,
              {CollectiveType::Reduce, send, receive, count, typeOf(type), reduceOpOf(op), root});
  });
}

int hcclReduceScatter(const void* send, void* receive, size_t count, int type, int op, void* comm,
                      void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream,
              {CollectiveType::ReduceScatter, send, receive, count, typeOf(type), reduceOpOf(op)});
  });
}

int hcclBroadcast(const void* send, void* receive, size_t count, int type, int root, void* comm,
                  void* stream) {
  return hccl(__func__, [&] {
    require(acquiredCard->memory().holds(static_cast<const std::byte*>(send), 1),
            "both addresses must be on the card, on every rank");
    group.add(
        comm, stream,
        {CollectiveType::Broadcast, send, receive, count, typeOf(type), ReduceOp::None, root});
  });
}

int hcclAllGather(const void* send, void* receive, size_t count, int type, void* comm,
                  void* stream) {
  return hccl(__func__, [&] {
    group.add(comm, stream,
              Collective{CollectiveType::AllGather, send, receive, count, typeOf(type)});
  });
}

int hcclAlltoAll(const void* send, void* receive, size_t count, int type, void* comm,
                 void* stream) {
  return hccl(__func__, [&] {
    const size_t size = interconnectOf(comm)->size;
    require(count % size == 0, "the count is the whole buffer's, and must divide among the ranks");
    verify(size == 1 || send != receive, "an all-to-all is not in place");
    group.add(comm, stream,
              Collective{CollectiveType::AllToAll, send, receive, count / size, typeOf(type)});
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
