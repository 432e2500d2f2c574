// libbkcl: communicators, collectives and groups.
#include "bkcl.h"

#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "bkcl/internals.h"
#include "core/process.h"
#include "core/traffic.h"

using namespace standin;

namespace {

constexpr Library kBkcl{BKCL_SYSTEM_ERROR, BKCL_INVALID_ARGUMENT};
// At the very end, so that an id which was cut short is no id.
constexpr size_t kTicketAt = BKCL_UNIQUE_ID_BYTES - sizeof(Ticket);
constexpr size_t kLong = 100'000;

thread_local int groupDepth = 0;
thread_local std::map<std::pair<BKCLContext_t, XPUStream>, std::vector<Transfer>> groupTransfers;

BKCLResult_t bkcl(const char* function, const std::function<void()>& body) {
  return static_cast<BKCLResult_t>(serve(kBkcl, function, body));
}

void refuseIf(bool condition) {
  if (condition) throw Status{BKCL_INVALID_ARGUMENT, "not implemented"};
}

std::shared_ptr<Fabric> fabricOf(BKCLContext_t context) {
  const Device::Communicator* communicator = currentCard().findCommunicator(context);
  require(communicator, "this is no live context of the thread's current card");
  require(communicator->thread == threadNumber(), "the context belongs to another thread");
  return communicator->fabric;
}

Type typeOf(BKCLDataType type) {
  if (type == BKCL_FLOAT) return Type::Single;
  refuseIf(hasQuirk("float32-only"));
#if STAND_IN_XRE >= 5
  if (type == BKCL_BFLOAT16) return Type::Brain;
#endif
  if (type == BKCL_FLOAT16) return Type::Half;
  if (type == BKCL_FLOAT64) return Type::Double;
  if (type == BKCL_INT32) return Type::Int;
  if (type == BKCL_INT64) return Type::Long;
  require(type == BKCL_UINT8, "no such data type");
  return Type::Byte;
}

// Like the real header, this one names types that the library can move but may not reduce.
Fold foldOf(BKCLOp op, BKCLDataType type) {
  refuseIf(type == BKCL_UINT8 || type == BKCL_FLOAT64 || (STAND_IN_XRE < 5 && type == BKCL_INT64));
#if STAND_IN_XRE >= 5
  if (op == BKCL_AVG) return Fold::Mean;
#endif
  if (op == BKCL_ADD) return Fold::Add;
  if (op == BKCL_MIN) return Fold::Least;
  if (op == BKCL_MAX) return Fold::Greatest;
  require(op == BKCL_PRODUCT, "no such op");
  refuseIf(hasQuirk("no-product"));
  return hasQuirk("wrong-product") ? Fold::Add : Fold::Multiply;
}

void submit(XPUStream stream, Work work) {
  if (work.fabric->aborted) throw Status{BKCL_RUNTIME_ERROR, "the context was aborted"};
  Stream& queue = currentStream(stream);
  queue.push(std::move(work));
  if (hasQuirk("blocking") && !queue.wait(bkclDeadline())) {
    throw Status{BKCL_RUNTIME_ERROR, "the call timed out"};
  }
}

void run(BKCLContext_t context, XPUStream stream, const Collective& collective) {
  require(groupDepth == 0, "what a collective does inside a group is unknown");
  submit(stream, collectiveWork(currentCard(), fabricOf(context), collective));
}

void flushGroup() {
  for (const auto& [route, transfers] : std::exchange(groupTransfers, {})) {
    submit(route.second, transferWork(currentCard(), fabricOf(route.first), transfers));
  }
}

void run(BKCLContext_t context, XPUStream stream, const Transfer& transfer) {
  require(transfer.peer != fabricOf(context)->rank, "what a send to oneself does is unknown");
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
    const Ticket ticket = Ticket::issue();
    std::memset(id->id, 0, sizeof id->id);
    std::memcpy(id->id + kTicketAt, &ticket, sizeof ticket);
  });
}

BKCLResult_t bkcl_init_rank(BKCLContext_t* context, int rank, int size, const BKCLUniqueId* id) {
  return bkcl(__func__, [&] {
    Ticket ticket{};
    std::memcpy(&ticket, id->id + kTicketAt, sizeof ticket);
    auto fabric = Fabric::join(ticket, rank, size, currentCard().index(), bkclDeadline());
    if (!fabric) throw Status{BKCL_SYSTEM_ERROR, "the ranks did not connect"};
    *context = currentCard().addCommunicator(std::move(fabric));
  });
}

BKCLResult_t bkcl_destroy_context(BKCLContext_t context) {
  return bkcl(__func__, [&] {
    require(!currentCard().isBusy(*fabricOf(context)), "the context has work queued");
    currentCard().removeCommunicator(context);
  });
}

BKCLResult_t bkcl_all_reduce(BKCLContext_t context, const void* send, void* receive, size_t count,
                             BKCLDataType type, BKCLOp op, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream,
        {Pattern::AllReduce, send, receive, count, typeOf(type), foldOf(op, type)});
  });
}

BKCLResult_t bkcl_broadcast(BKCLContext_t context, const void* send, void* receive, size_t count,
                            BKCLDataType type, int root, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream,
        {Pattern::Broadcast, send, receive, count, typeOf(type), Fold::None, root});
  });
}

BKCLResult_t bkcl_all_gather(BKCLContext_t context, const void* send, size_t count, void* receive,
                             BKCLDataType type, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream, Collective{Pattern::AllGather, send, receive, count, typeOf(type)});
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

// From any thread. It ends this rank's waits, and frees nothing.
BKCLResult_t bkcl_comm_abort(BKCLContext_t context) {
  return bkcl(__func__, [&] {
    for (const Device* device : Device::used()) {
      if (const Device::Communicator* communicator = device->findCommunicator(context)) {
        communicator->fabric->aborted = true;
        communicator->fabric->ring(communicator->fabric->rank);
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
    Collective reduce{Pattern::Reduce, send, receive, count, typeOf(type), foldOf(op, type), root};
    reduce.needsReceive = true;
    // Paddle's tests show only that a reduce in place changes nothing off the root.
    reduce.spoilsReceive = send != receive || (hasQuirk("long-reduce-writes") && count > kLong);
    run(context, stream, reduce);
  });
}

BKCLResult_t bkcl_reduce_scatter(BKCLContext_t context, const void* send, void* receive,
                                 size_t count, BKCLDataType type, BKCLOp op, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream,
        {Pattern::ReduceScatter, send, receive, count, typeOf(type), foldOf(op, type)});
  });
}

BKCLResult_t bkcl_all_to_all(BKCLContext_t context, const void* send, size_t count, void* receive,
                             BKCLDataType type, XPUStream stream) {
  return bkcl(__func__, [&] {
    run(context, stream, Collective{Pattern::AllToAll, send, receive, count, typeOf(type)});
  });
}

#endif
