#include "backends/ccl/hccl/collectives.h"

#include <mutex>
#include <optional>
#include <vector>

namespace collectives::hccl {
namespace {

// A group takes 1024 calls, and there are up to two for each peer.
constexpr int kPeersPerGroup = 512;

// HCL logs an error each time that it reports a link as down, so it is then asked only this often.
constexpr Duration kDownLinkInterval = 1s;

// Releases before 1.20 refuse the integers, which only trying can tell.
std::optional<DataType> dataTypeOf(DType dtype) {
  switch (dtype) {
    case DType::Int32:
      return DataType::Int32;
    case DType::Uint32:
      return DataType::Uint32;
    case DType::Float16:
      return DataType::Float16;
    case DType::Bfloat16:
      return DataType::Bfloat16;
    case DType::Float32:
      return DataType::Float32;
    default:
      return std::nullopt;
  }
}

std::optional<Reduction> reductionOf(ReduceOp op) {
  switch (op) {
    case ReduceOp::Sum:
      return Reduction::Sum;
    case ReduceOp::Max:
      return Reduction::Max;
    case ReduceOp::Min:
      return Reduction::Min;
    default:
      return std::nullopt;
  }
}

class Comm {
 public:
  Comm(GaudiDevice& device, const UniqueId& id, int rank, int size) : device_(device) {
    device.addUser([&] { device.synapse().commInitRank(&handle_, size, id, rank); });
  }
  ~Comm() {
    if (device_.tryRelease(device_.synapse().commDestroy, handle_)) device_.removeUser();
  }
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;

  CommHandle handle() const { return handle_; }

 private:
  GaudiDevice& device_;
  CommHandle handle_ = nullptr;
};

class HcclCollectives final : public Collectives {
 public:
  HcclCollectives(GaudiDevice& device, const UniqueId& id, int rank, int size)
      : synapse_(device.synapse()), size_(size), comm_(device, id, rank, size), stream_(device) {}

  bool supports(CollectiveType) const override { return true; }
  bool supports(DType dtype, ReduceOp op) const override {
    return dataTypeOf(dtype) && reductionOf(op);
  }

  void enqueue(const Request& request) override {
    synapse_.requireNoOpenGroup();
    const auto [collective, dtype, op, root, input, output, count, pieces] = request;
    const DataType type = dataTypeOf(dtype).value();
    switch (collective) {
      case CollectiveType::Allreduce:
        return queue(synapse_.allReduce, input, output, count, type, reductionOf(op).value());
      case CollectiveType::Reduce:
        return queue(synapse_.reduce, input, output, count, type, reductionOf(op).value(), root);
      case CollectiveType::ReduceScatter:
        return queue(synapse_.reduceScatter, input, output, count, type, reductionOf(op).value());
      case CollectiveType::Broadcast:
        return queue(synapse_.broadcast, input, output, count, type, root);
      case CollectiveType::Allgather:
        return queue(synapse_.allGather, input, output, count, type);
      case CollectiveType::Alltoall:
        // HCCL counts the whole buffer, not one peer's block.
        return queue(synapse_.allToAll, input, output, count * static_cast<size_t>(size_), type);
      default:
        throw Error(ErrorCode::Backend, std::string("HCCL has no ") + nameOf(collective));
    }
  }

  // Every rank takes its peers in ascending order, so several groups cannot wait in a cycle.
  void enqueue(const std::vector<P2pRequest>& requests) override {
    for (int first = 0; first < size_; first += kPeersPerGroup) {
      std::vector<P2pRequest> group;
      for (const P2pRequest& request : requests) {
        if (request.peer >= first && request.peer < first + kPeersPerGroup)
          group.push_back(request);
      }
      if (!group.empty()) queueGroup(group);
    }
  }

  bool poll() override { return checked(stream_.poll()); }

  bool hasEvents() const override { return true; }
  void recordEvent() override { stream_.recordEvent(); }
  bool pollEvent() override { return checked(stream_.pollEvent()); }

  std::string trouble() const override {
    const std::lock_guard lock(troubleMutex_);
    return trouble_;
  }

 private:
  // Work that has not finished may be held up by an error on one of the library's own threads.
  bool checked(bool finished) {
    if (!finished) checkAsyncError();
    return finished;
  }

  // A link that is down fails nothing, since a Gaudi 3 moves its traffic to the other ports.
  void checkAsyncError() {
    if (Clock::now() < nextErrorCheck_) return;
    const std::optional<Error> error = synapse_.asyncError(comm_.handle());
    if (error && error->status != static_cast<int>(HcclStatus::PortDown)) throw Error(*error);
    if (error) nextErrorCheck_ = Clock::now() + kDownLinkInterval;
    const std::lock_guard lock(troubleMutex_);
    trouble_ = error ? error->message : "";
  }

  // HCCL checks its arguments before it queues anything.
  template <typename Function, typename... Arguments>
  void queue(const Function& function, Arguments... arguments) {
    const HcclStatus status = function.attempt(arguments..., comm_.handle(), stream_.forWork());
    if (status == HcclStatus::InvalidArgument) throw Unsupported(function.error(status));
    function.check(status);
  }

  // The depth of groups belongs to the thread, which all communicators share. Left open, it would
  // hold back their calls; closed twice, it would make them succeed without running.
  void queueGroup(const std::vector<P2pRequest>& group) {
    synapse_.requireNoOpenGroup();
    synapse_.groupStart();
    try {
      for (const auto& [outgoing, peer, address, count] : group) {
        if (outgoing) {
          synapse_.send(address, count, DataType::Float32, peer, comm_.handle(), stream_.forWork());
        } else {
          synapse_.recv(address, count, DataType::Float32, peer, comm_.handle(), stream_.forWork());
        }
      }
    } catch (...) {
      synapse_.endGroup();  // Its error is ignored, since it would hide the first.
      throw;
    }
    synapse_.endGroup();
    synapse_.requireNoOpenGroup();
  }

  Synapse& synapse_;
  const int size_;
  Comm comm_;  // made before the stream and destroyed after it, as in the vendor's demo
  GaudiStream stream_;
  Instant nextErrorCheck_;
  mutable std::mutex troubleMutex_;
  std::string trouble_;
};

}  // namespace

std::unique_ptr<Collectives> openCommunicator(GaudiDevice& device, const UniqueId& id, int rank,
                                              int size) {
  return std::make_unique<HcclCollectives>(device, id, rank, size);
}

}  // namespace collectives::hccl
