#include "backends/ccl/bkcl/collectives.h"

#include <vector>

#include "backends/ccl/unique_id.h"

namespace collectives::bkcl {
namespace {

// BKCL has no int8, 16-bit or unsigned 32- and 64-bit integers, and no other type may stand in.
BridgeType typeOf(const Sdk& sdk, DType dtype) {
  switch (dtype) {
    case DType::Uint8:
      return sdk.uint8;
    case DType::Int32:
      return sdk.int32;
    case DType::Int64:
      return sdk.int64;
    case DType::Float16:
      return sdk.float16;
    case DType::Bfloat16:
      return sdk.bfloat16;
    case DType::Float32:
      return sdk.float32;
    case DType::Float64:
      return sdk.float64;
    default:
      return {};
  }
}

BridgeOp opOf(const Sdk& sdk, Op op) {
  switch (op) {
    case Op::Sum:
      return sdk.add;
    case Op::Prod:
      return sdk.product;
    case Op::Max:
      return sdk.max;
    case Op::Min:
      return sdk.min;
    case Op::Avg:
      return sdk.avg;
  }
  return {};
}

class Context {
 public:
  Context(const KunlunCard& card, const Meeting& meeting)
      : sdk_(card.sdk()), deferred_(card.deferred()) {
    // A vector's storage is aligned for any struct, which a short string's is not.
    std::vector<char> storage(sdk_.idBytes);
    auto* id = reinterpret_cast<BridgeId*>(storage.data());
    const std::string bytes = shareUniqueId(meeting, [&] {
      sdk_.checkBkcl("bkcl_get_unique_id", sdk_.getUniqueId(id));
      return std::string(storage.begin(), storage.end());
    });
    bytes.copy(storage.data(), storage.size());

    const int status = sdk_.initRank(&handle_, meeting.rank, meeting.size, id);
    if (status == 0) return;
    Error error = sdk_.bkclError("bkcl_init_rank", status);
    if (is(status, sdk_.invalidArgument)) {
      error.message +=
          ". If they mention addr_window, that is a known fault of some P800 hosts: report it to "
          "the vendor, since BKCL_CHECK_AW=0 only skips the check";
    } else {
      error.message += ". It needs free memory on card " + std::to_string(card.number()) +
                       ", so join before large allocations, and a network between the ranks "
                       "(BKCL_SOCKET_IFNAME)";
    }
    throw error;
  }
  ~Context() {
    deferred_.attempt(
        [&] { sdk_.checkBkcl("bkcl_destroy_context", sdk_.destroyContext(handle_)); });
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  BridgeContext handle() const { return handle_; }

 private:
  const Sdk& sdk_;
  DeferredError& deferred_;
  BridgeContext handle_{};
};

class BkclCollectives final : public Collectives {
 public:
  BkclCollectives(const KunlunCard& card, const Meeting& meeting)
      : sdk_(card.sdk()), context_(card, meeting), stream_(card) {}

  bool offers(Operation operation) const override {
    switch (operation) {
      case Operation::Reduce:
        return sdk_.reduce != nullptr;
      case Operation::ReduceScatter:
        return sdk_.reduceScatter != nullptr;
      case Operation::Alltoall:
        return sdk_.allToAll != nullptr;
      default:
        return true;
    }
  }

  bool offers(DType dtype, Op op) const override {
    return typeOf(sdk_, dtype).known != 0 && opOf(sdk_, op).known != 0;
  }

  void enqueue(const Request& request) override {
    const auto [operation, dtype, anyOp, root, input, output, count] = request;
    const BridgeType type = typeOf(sdk_, dtype);
    const BridgeOp op = opOf(sdk_, anyOp);
    switch (operation) {
      case Operation::Allreduce:
        return queue("bkcl_all_reduce", sdk_.allReduce, input, output, count, type, op);
      case Operation::Reduce:
        return queue("bkcl_reduce", sdk_.reduce, input, output, count, type, op, root);
      case Operation::ReduceScatter:
        return queue("bkcl_reduce_scatter", sdk_.reduceScatter, input, output, count, type, op);
      case Operation::Broadcast:
        return queue("bkcl_broadcast", sdk_.broadcast, input, output, count, type, root);
      case Operation::Allgather:
        return queue("bkcl_all_gather", sdk_.allGather, input, count, output, type);
      case Operation::Alltoall:
        return queue("bkcl_all_to_all", sdk_.allToAll, input, count, output, type);
      default:
        throw Error(ErrorCode::Backend, std::string("BKCL has no ") + nameOf(operation));
    }
  }

  void enqueue(const std::vector<Message>& messages) override {
    sdk_.checkBkcl("bkcl_group_start", sdk_.groupStart());
    for (const auto& [outgoing, peer, address, count] : messages) {
      const int status =
          outgoing
              ? sdk_.send(context_.handle(), address, count, peer, sdk_.float32, stream_.handle())
              : sdk_.recv(context_.handle(), address, count, peer, sdk_.float32, stream_.handle());
      if (status == 0) continue;
      sdk_.groupEnd();  // its status would only hide the first
      throw sdk_.bkclError(outgoing ? "bkcl_send" : "bkcl_recv", status);
    }
    sdk_.checkBkcl("bkcl_group_end", sdk_.groupEnd());
  }

  bool poll() override {
    try {
      return stream_.poll();
    } catch (Error& error) {
      error.message += ". If a rank was slow, raise BKCL_TIMEOUT (in seconds)";
      throw;
    }
  }

 private:
  template <typename Function, typename... Arguments>
  void queue(const char* name, Function function, Arguments... arguments) {
    const int status = function(context_.handle(), arguments..., stream_.handle());
    if (is(status, sdk_.invalidArgument)) throw Refusal(sdk_.bkclError(name, status));
    sdk_.checkBkcl(name, status);
  }

  const Sdk& sdk_;
  Context context_;
  KunlunStream stream_;
};

}  // namespace

std::unique_ptr<Collectives> openCommunicator(const KunlunCard& card, const Meeting& meeting) {
  card.bindThread();
  return std::make_unique<BkclCollectives>(card, meeting);
}

}  // namespace collectives::bkcl
