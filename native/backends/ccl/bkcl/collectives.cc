#include "backends/ccl/bkcl/collectives.h"

#include <vector>

namespace collectives::bkcl {
namespace {

// BKCL has no int8, 16-bit or unsigned 32- and 64-bit integers, and no other type may stand in.
// It names float64 and uint8, but no known caller reduces them, so they are not even tried.
BridgeType typeOf(const Sdk& sdk, DType dtype) {
  switch (dtype) {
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
    default:
      return {};
  }
}

BridgeOp opOf(const Sdk& sdk, ReduceOp op) {
  switch (op) {
    case ReduceOp::Sum:
      return sdk.add;
    case ReduceOp::Prod:
      return sdk.product;
    case ReduceOp::Max:
      return sdk.max;
    case ReduceOp::Min:
      return sdk.min;
    case ReduceOp::Avg:
      return sdk.avg;
    default:
      return {};
  }
}

class Context {
 public:
  Context(const KunlunDevice& device, const ConnectInfo& info)
      : sdk_(device.sdk()), deferred_(device.deferred()) {
    // A vector's storage is aligned for any struct, which a short string's is not.
    std::vector<char> storage(sdk_.idBytes);
    auto* id = reinterpret_cast<BridgeId*>(storage.data());
    const std::string bytes = info.shareUniqueId([&] {
      sdk_.checkBkcl("bkcl_get_unique_id", sdk_.getUniqueId(id));
      return std::string(storage.begin(), storage.end());
    });
    bytes.copy(storage.data(), storage.size());

    const int status = sdk_.initRank(&handle_, info.rank, info.size, id);
    if (status == 0) return;
    Error error = sdk_.bkclError("bkcl_init_rank", status);
    // Which status stands for which cause is not public, so every known cause is named.
    error.message +=
        ". It needs free memory on its card, so join before large allocations, and a network "
        "between the ranks (BKCL_SOCKET_IFNAME). If BKCL mentions addr_window, that is a known "
        "fault of some P800 hosts: report it to the vendor, since BKCL_CHECK_AW=0 only skips the "
        "check";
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
  BkclCollectives(const KunlunDevice& device, const ConnectInfo& info)
      : sdk_(device.sdk()), context_(device, info), stream_(device), events_(device) {}

  bool supports(CollectiveType collective) const override {
    switch (collective) {
      case CollectiveType::Reduce:
        return sdk_.reduce != nullptr;
      case CollectiveType::ReduceScatter:
        return sdk_.reduceScatter != nullptr;
      case CollectiveType::Alltoall:
        return sdk_.allToAll != nullptr;
      default:
        return true;
    }
  }

  bool supports(DType dtype, ReduceOp op) const override {
    return typeOf(sdk_, dtype).known != 0 && opOf(sdk_, op).known != 0;
  }

  void enqueue(const Request& request) override {
    const auto [collective, dtype, anyOp, root, input, output, count, pieces] = request;
    const BridgeType type = typeOf(sdk_, dtype);
    const BridgeOp op = opOf(sdk_, anyOp);
    switch (collective) {
      case CollectiveType::Allreduce:
        return queue("bkcl_all_reduce", sdk_.allReduce, input, output, count, type, op);
      case CollectiveType::Reduce:
        return queue("bkcl_reduce", sdk_.reduce, input, output, count, type, op, root);
      case CollectiveType::ReduceScatter:
        return queue("bkcl_reduce_scatter", sdk_.reduceScatter, input, output, count, type, op);
      case CollectiveType::Broadcast:
        return queue("bkcl_broadcast", sdk_.broadcast, input, output, count, type, root);
      case CollectiveType::Allgather:
        return queue("bkcl_all_gather", sdk_.allGather, input, count, output, type);
      case CollectiveType::Alltoall:
        return queue("bkcl_all_to_all", sdk_.allToAll, input, count, output, type);
      default:
        throw Error(ErrorCode::Backend, std::string("BKCL has no ") + nameOf(collective));
    }
  }

  void enqueue(const std::vector<P2pRequest>& requests) override {
    sdk_.checkBkcl("bkcl_group_start", sdk_.groupStart());
    for (const auto& [outgoing, peer, address, count] : requests) {
      const int status =
          outgoing
              ? sdk_.send(context_.handle(), address, count, peer, sdk_.float32, stream_.handle())
              : sdk_.recv(context_.handle(), address, count, peer, sdk_.float32, stream_.handle());
      if (status == 0) continue;
      sdk_.groupEnd();  // Its status is ignored, since it would hide the first error.
      throw sdk_.bkclError(outgoing ? "bkcl_send" : "bkcl_recv", status);
    }
    sdk_.checkBkcl("bkcl_group_end", sdk_.groupEnd());
  }

  bool poll() override {
    return waitWithHint([&] { stream_.poll(); });
  }

  bool hasEvents() const override { return events_.areSupported(); }
  void recordEvent() override {
    if (hasEvents()) events_.record(stream_.handle());
  }
  bool pollEvent() override {
    return events_.empty() ? poll() : waitWithHint([&] { events_.waitForOldest(); });
  }

 private:
  static bool waitWithHint(FunctionRef<void()> wait) {
    try {
      wait();
      return true;
    } catch (Error& error) {
      error.message += ". If a rank was slow, raise BKCL_TIMEOUT (in seconds)";
      throw;
    }
  }

  // BKCL has no status of its own for what it lacks, and has been seen to give a runtime error. So
  // any status may be a refusal, which the self-check believes only if every rank got one.
  template <typename Function, typename... Arguments>
  void queue(const char* name, Function function, Arguments... arguments) {
    const int status = function(context_.handle(), arguments..., stream_.handle());
    if (status != 0) throw Unsupported(sdk_.bkclError(name, status));
  }

  const Sdk& sdk_;
  Context context_;
  KunlunStream stream_;
  KunlunEvents events_;
};

}  // namespace

std::unique_ptr<Collectives> openCommunicator(const KunlunDevice& device, const ConnectInfo& info) {
  device.bindThread();
  return std::make_unique<BkclCollectives>(device, info);
}

}  // namespace collectives::bkcl
