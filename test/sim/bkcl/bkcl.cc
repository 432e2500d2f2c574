// libbkcl: communicators, collectives and groups.
#include "bkcl.h"

#include <unistd.h>

#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "bkcl/internals.h"
#include "core/operations.h"
#include "core/process.h"
#include "core/signals.h"

using namespace standin;

namespace {

constexpr Library kBkcl{BKCL_SYSTEM_ERROR, BKCL_INVALID_ARGUMENT};
// Our data goes at the very end of BKCL's id, so that an id which was truncated is invalid.
constexpr size_t kIdOffset = BKCL_UNIQUE_ID_BYTES - sizeof(UniqueId);
constexpr size_t kLong = 100'000;

thread_local int groupDepth = 0;
thread_local std::map<std::pair<BKCLContext_t, XPUStream>, std::vector<Transfer>> groupTransfers;

// What the real handlers do is not public. These end the process, so that none can go unnoticed.
[[gnu::constructor]] void installHandlers() {
  takeSignals([] { _exit(kMisuseExitCode); });
}

BKCLResult_t bkcl(const char* function, const std::function<void()>& body) {
  return static_cast<BKCLResult_t>(serve(kBkcl, function, body));
}

// A P800 has been seen to refuse with 2, which is not the status for an invalid argument.
void refuseIf(bool condition) {
  constexpr int kRefusal = STAND_IN_XRE >= 5 ? BKCL_RUNTIME_ERROR : BKCL_INVALID_ARGUMENT;
  if (condition) throw Status{kRefusal, "not implemented"};
}

std::shared_ptr<Interconnect> interconnectOf(BKCLContext_t context) {
  const Device::Communicator* communicator = currentCard().findCommunicator(context);
  require(communicator, "this is no live context of the thread's current card");
  require(communicator->thread == threadNumber(), "the context belongs to another thread");
  return communicator->interconnect;
}

Type typeOf(BKCLDataType type) {
  if (type == BKCL_FLOAT) return Type::Float32;
  refuseIf(hasQuirk("float32-only"));
#if STAND_IN_XRE >= 5
  if (type == BKCL_BFLOAT16) return Type::Bfloat16;
#endif
  if (type == BKCL_FLOAT16) return Type::Float16;
  if (type == BKCL_FLOAT64) return Type::Float64;
  if (type == BKCL_INT32) return Type::Int32;
  if (type == BKCL_INT64) return Type::Int64;
  require(type == BKCL_UINT8, "no such data type");
  return Type::Uint8;
}

// Like the real header, this one names types that the library can move but may not reduce.
ReduceOp reduceOpOf(BKCLOp op, BKCLDataType type) {
  refuseIf(type == BKCL_UINT8 || type == BKCL_FLOAT64 || (STAND_IN_XRE < 5 && type == BKCL_INT64));
#if STAND_IN_XRE >= 5
  if (op == BKCL_AVG) return ReduceOp::Avg;
#endif
  if (op == BKCL_ADD) return ReduceOp::Sum;
  if (op == BKCL_MIN) return ReduceOp::Min;
  if (op == BKCL_MAX) return ReduceOp::Max;
  require(op == BKCL_PRODUCT, "no such op");
  refuseIf(hasQuirk("no-product"));
  return hasQuirk("wrong-product") ? ReduceOp::Sum : ReduceOp::Prod;
}

void submit(XPUStream stream, Work work) {
  if (work.interconnect->aborted) throw Status{BKCL_RUNTIME_ERROR, "the context was aborted"};
  Stream& queue = currentStream(stream);
  queue.push(std::move(work));
  if (hasQuirk("blocking") && !queue.wait(bkclDeadline())) {
    throw Status{BKCL_RUNTIME_ERROR, "the call timed out"};
  }
}

void run(BKCLContext_t context, XPUStream stream, const Collective& collective) {
  require(groupDepth == 0, "what a collective does inside a group is unknown");
  submit(stream, collectiveWork(currentCard(), interconnectOf(context), collective));
}

void flushGroup() {
  for (const auto& [route, transfers] : std::exchange(groupTransfers, {})) {
    submit(route.second, transferWork(currentCard(), interconnectOf(route.first), transfers));
  }
}

void run(BKCLContext_t context, XPUStream stream, const Transfer& transfer) {
  require(transfer.peer != interconnectOf(context)->rank, "what a send to oneself does is unknown");
  std::vector<Transfer>& transfers = groupTransfers[{context, stream}];
  for (const Transfer& other : transfers) {
    require(other.peer != transfer.peer || other.sending != transfer.sending,
            "a group takes one message each way for a peer", BKCL_RUNTIME_ERROR);
  }
  transfers.push_back(transfer);
  if (groupDepth == 0) flushGroup();
}

}  // namespace

BKCLResult_t bkcl_get_unique_id(BKCLUniqueId* id) {
  return bkcl(__func__, [&] {
    const UniqueId uniqueId = UniqueId::create();
    std::memset(id->id, 0, sizeof id->id);
    std::memcpy(id->id + kIdOffset, &uniqueId, sizeof uniqueId);
  });
}

BKCLResult_t bkcl_init_rank(BKCLContext_t* context, int rank, int size, const BKCLUniqueId* id) {
  return bkcl(__func__, [&] {
    installHandlers();
    UniqueId uniqueId{};
    std::memcpy(&uniqueId, id->id + kIdOffset, sizeof uniqueId);
    auto interconnect =
        Interconnect::join(uniqueId, rank, size, currentCard().index(), bkclDeadline());
    if (!interconnect) throw Status{BKCL_SYSTEM_ERROR, "the ranks did not connect"};
    *context = currentCard().addCommunicator(std::move(interconnect));
  });
}

BKCLResult_t bkcl_destroy_context(BKCLContext_t context) {
  return bkcl(__func__, [&] {
    require(!currentCard().isBusy(*interconnectOf(context)), "the context has work queued");
    currentCard().removeCommunicator(context);
  });
}

BKCLResult_t bkcl_all_reduce(BKCLContext_t context, const void* send, void* receive, size_t count,
                             BKCLDataType type, BKCLOp op, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream,
        {CollectiveType::AllReduce, send, receive, count, typeOf(type), reduceOpOf(op, type)});
  });
}

BKCLResult_t bkcl_broadcast(BKCLContext_t context, const void* send, void* receive, size_t count,
                            BKCLDataType type, int root, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream,
        {CollectiveType::Broadcast, send, receive, count, typeOf(type), ReduceOp::None, root});
  });
}

BKCLResult_t bkcl_all_gather(BKCLContext_t context, const void* send, size_t count, void* receive,
                             BKCLDataType type, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream, Collective{CollectiveType::AllGather, send, receive, count, typeOf(type)});
  });
}

BKCLResult_t bkcl_send(BKCLContext_t context, const void* send, size_t count, int peer,
                       BKCLDataType type, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream, Transfer{true, send, count, typeOf(type), peer});
  });
}

BKCLResult_t bkcl_recv(BKCLContext_t context, void* receive, size_t count, int peer,
                       BKCLDataType type, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream, Transfer{false, receive, count, typeOf(type), peer});
  });
}

BKCLResult_t bkcl_group_start() {
  return bkcl(__func__, [] { ++groupDepth; });
}

BKCLResult_t bkcl_group_end() {
  return bkcl(__func__, [] {
    require(groupDepth > 0, "no group is open");
    if (--groupDepth == 0) flushGroup();
  });
}

#if STAND_IN_XRE >= 5

// This may be called from any thread. It ends this rank's waits, and frees nothing.
BKCLResult_t bkcl_comm_abort(BKCLContext_t context) {
  return bkcl(__func__, [&] {
    for (const Device* device : Device::used()) {
      if (const Device::Communicator* communicator = device->findCommunicator(context)) {
        communicator->interconnect->aborted = true;
        communicator->interconnect->wake(communicator->interconnect->rank);
        return;
      }
    }
    throw Misuse{"this is no live context"};
  });
}

BKCLResult_t bkcl_reduce(BKCLContext_t context, const void* send, void* receive, size_t count,
                         BKCLDataType type, BKCLOp op, int root, XPUStream stream) {
  return bkcl(__func__, [&] {
    refuseIf(hasQuirk("no-reduce"));
    Collective reduce{CollectiveType::Reduce, send, receive, count, typeOf(type),
                      reduceOpOf(op, type),   root};
    reduce.needsReceive = true;
    // Paddle's tests show only that a reduce in place changes nothing off the root.
    reduce.clobbersReceive = send != receive || (hasQuirk("long-reduce-writes") && count > kLong);
    run(context, stream, reduce);
  });
}

BKCLResult_t bkcl_reduce_scatter(BKCLContext_t context, const void* send, void* receive,
                                 size_t count, BKCLDataType type, BKCLOp op, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream,
        {CollectiveType::ReduceScatter, send, receive, count, typeOf(type), reduceOpOf(op, type)});
  });
}

BKCLResult_t bkcl_all_to_all(BKCLContext_t context, const void* send, size_t count, void* receive,
                             BKCLDataType type, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream, Collective{CollectiveType::AllToAll, send, receive, count, typeOf(type)});
  });
}

#endif
