#include "backends/ccl/hccl/collectives.h"

#include <optional>
#include <vector>

namespace collectives::hccl {
namespace {

// A group takes 1024 calls, and there are up to two for each peer.
constexpr int kPeersPerGroup = 512;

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

std::optional<Reduction> reductionOf(Op op) {
  switch (op) {
    case Op::Sum:
      return Reduction::Sum;
    case Op::Max:
      return Reduction::Max;
    case Op::Min:
      return Reduction::Min;
    default:
      return std::nullopt;
  }
}

class Comm {
 public:
  Comm(GaudiCard& card, const UniqueId& id, int rank, int size) : card_(card) {
    card.addUser([&] { card.synapse().commInitRank(&handle_, size, id, rank); });
  }
  ~Comm() {
    if (card_.giveBack(card_.synapse().commDestroy, handle_)) card_.removeUser();
  }
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;

  CommHandle handle() const { return handle_; }

 private:
  GaudiCard& card_;
  CommHandle handle_ = nullptr;
};

class HcclCollectives final : public Collectives {
 public:
  HcclCollectives(GaudiCard& card, const UniqueId& id, int rank, int size)
      : synapse_(card.synapse()), size_(size), comm_(card, id, rank, size), stream_(card) {}

  bool offers(Operation) const override { return true; }
  bool offers(DType dtype, Op op) const override { return dataTypeOf(dtype) && reductionOf(op); }

  void enqueue(const Request& request) override {
    synapse_.requireNoOpenGroup();
    const auto [operation, dtype, op, root, input, output, count] = request;
    const DataType type = dataTypeOf(dtype).value();
    switch (operation) {
      case Operation::Allreduce:
        return queue(synapse_.allReduce, input, output, count, type, reductionOf(op).value());
      case Operation::Reduce:
        return queue(synapse_.reduce, input, output, count, type, reductionOf(op).value(), root);
      case Operation::ReduceScatter:
        return queue(synapse_.reduceScatter, input, output, count, type, reductionOf(op).value());
      case Operation::Broadcast:
        return queue(synapse_.broadcast, input, output, count, type, root);
      case Operation::Allgather:
        return queue(synapse_.allGather, input, output, count, type);
      case Operation::Alltoall:
        // HCCL counts the whole buffer, not one peer's block.
        return queue(synapse_.allToAll, input, output, count * static_cast<size_t>(size_), type);
      default:
        throw Error(ErrorCode::Backend, std::string("HCCL has no ") + nameOf(operation));
    }
  }

  // Every rank takes its peers in ascending order, so several groups cannot wait in a circle.
  void enqueue(const std::vector<Message>& messages) override {
    for (int first = 0; first < size_; first += kPeersPerGroup) {
      std::vector<Message> group;
      for (const Message& message : messages) {
        if (message.peer >= first && message.peer < first + kPeersPerGroup)
          group.push_back(message);
      }
      if (!group.empty()) queueGroup(group);
    }
  }

  bool poll() override {
    if (stream_.poll()) return true;
    synapse_.checkAsyncError(comm_.handle());
    return false;
  }

 private:
  // HCCL checks its arguments before it queues anything.
  template <typename Function, typename... Arguments>
  void queue(const Function& function, Arguments... arguments) {
    const HcclStatus status = function.attempt(arguments..., comm_.handle(), stream_.forWork());
    if (status == HcclStatus::InvalidArgument) throw Refusal(function.error(status));
    function.check(status);
  }

  // The depth of groups belongs to the thread, which all communicators share. Left open, it would
  // hold back their calls; closed twice, it would make them succeed without running.
  void queueGroup(const std::vector<Message>& group) {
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
      synapse_.endGroup();  // its error would only hide the first
      throw;
    }
    synapse_.endGroup();
    synapse_.requireNoOpenGroup();
  }

  Synapse& synapse_;
  const int size_;
  Comm comm_;  // made before the stream and destroyed after it, as in the vendor's demo
  GaudiStream stream_;
};

}  // namespace

std::unique_ptr<Collectives> openCommunicator(GaudiCard& card, const UniqueId& id, int rank,
                                              int size) {
  return std::make_unique<HcclCollectives>(card, id, rank, size);
}

}  // namespace collectives::hccl
