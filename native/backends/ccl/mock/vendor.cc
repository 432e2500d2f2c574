#include "backends/ccl/mock/vendor.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "backends/ccl/mock/device.h"
#include "backends/ccl/queued_collectives.h"
#include "core/call.h"
#include "kernels/reduce.h"
#include "transport/group.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// A block is sent in messages of this size and then a shorter one, so that a shutdown notice need
// not wait behind all of it.
constexpr size_t kPieceBytes = 64 * kKiB;

struct Limits {
  std::string name;
  std::vector<DType> missingDTypes;
  std::vector<ReduceOp> missingOps;
  Traits traits;
};

template <typename Value>
bool contains(const std::vector<Value>& values, Value value) {
  return std::find(values.begin(), values.end(), value) != values.end();
}

// Every source sends each destination its block, and the destination reduces them in rank order.
class MockCollectives final : public QueuedCollectives {
 public:
  MockCollectives(const Limits& limits, const SimulatedDevice& device, Group& group)
      : limits_(limits), device_(device), group_(group) {}

  bool supports(CollectiveType /*collective*/) const override { return true; }

  bool supports(DType dtype, ReduceOp op) const override {
    return !contains(limits_.missingDTypes, dtype) && !contains(limits_.missingOps, op);
  }

 private:
  struct Block {
    int from;
    std::byte* to;
    size_t bytes;
    std::string received;
    bool whole = false;
  };

  bool run(const Request& request) override { return startAndPoll(request); }
  bool run(const std::vector<P2pRequest>& requests) override { return startAndPoll(requests); }

  template <typename Work>
  bool startAndPoll(const Work& work) {
    if (!std::exchange(started_, true)) start(work);
    // Until the mesh is flushed, a rank that exits would take its data with it.
    started_ = !finish() || !group_.mesh()->flushed();
    return !started_;
  }

  void start(const Request& request) {
    const CollectiveShape shape = shapeOf(request.collective);
    const size_t bytes = request.count * sizeOf(request.dtype);
    const int rank = group_.rank();
    for (int other = 0; other < group_.size(); ++other) {
      if (shape.isSource(rank, request.root) && shape.isDestination(other, request.root)) {
        send(other, request.input + (shape.blockPerDestination ? other * bytes : 0), bytes);
      }
      if (shape.isSource(other, request.root) && shape.isDestination(rank, request.root)) {
        expected_.push_back(
            {other, request.output + (shape.blockPerSource ? other * bytes : 0), bytes, {}});
      }
    }
    if (reduces(request.collective) && !expected_.empty()) reduction_ = request;
  }

  void start(const std::vector<P2pRequest>& requests) {
    for (const auto& [outgoing, peer, address, count] : requests) {
      const size_t bytes = count * sizeOf(limits_.traits.word);
      outgoing ? send(peer, address, bytes) : expected_.push_back({peer, address, bytes, {}});
    }
  }

  bool finish() {
    for (Block& block : expected_) {
      if (!collect(block)) return false;
      if (block.received.size() != block.bytes) {
        throw Error(ErrorCode::Backend,
                    "The mock's cards were given different calls. Turn the check "
                    "on to see which");
      }
    }
    writeOutputs();
    return true;
  }

  void send(int to, const std::byte* address, size_t bytes) {
    const std::string_view data(reinterpret_cast<char*>(device_.translate(address, bytes)), bytes);
    if (to == group_.rank()) {
      toSelf_ = data;
      return;
    }
    for (size_t done = 0; done <= bytes; done += kPieceBytes) {
      group_.send(to, {Message::Kind::Data, std::string(data.substr(done, kPieceBytes)), {}});
    }
  }

  bool collect(Block& block) {
    if (!block.whole && block.from == group_.rank()) {
      block.received = std::move(toSelf_);
      block.whole = true;
    }
    while (!block.whole) {
      const std::optional<Message> piece = group_.take(block.from, Message::Kind::Data);
      if (!piece) return false;
      block.received.reserve(block.bytes);
      block.received += piece->bytes;
      block.whole = piece->bytes.size() < kPieceBytes;
    }
    return true;
  }

  void writeOutputs() {
    std::vector<const std::byte*> sources;
    for (const Block& block : expected_) {
      sources.push_back(reinterpret_cast<const std::byte*>(block.received.data()));
      if (!reduction_)
        std::memcpy(device_.translate(block.to, block.bytes), sources.back(), block.bytes);
    }
    if (const auto request = std::exchange(reduction_, std::nullopt)) {
      std::byte* target = device_.translate(request->output, expected_.front().bytes);
      reduceOnHost(request->dtype, request->op, sources.data(), sources.size(), &target, 1,
                   request->count);
    }
    expected_.clear();
  }

  const Limits& limits_;
  const SimulatedDevice& device_;
  Group& group_;
  bool started_ = false;
  std::vector<Block> expected_;
  std::string toSelf_;
  std::optional<Request> reduction_;
};

class MockVendor final : public Vendor {
 public:
  explicit MockVendor(Limits limits) : limits_(std::move(limits)) {
    limits_.traits.maxCount = 4 * kMiB;  // since a block is copied as it travels
    limits_.traits.afterFailure = Traits::AfterFailure::Destroy;
    limits_.traits.sharesDevices = true;
    limits_.traits.exact = true;
    limits_.traits.skipsSingleRank = false;  // so that it has a vendor's limits at every size
  }

  Traits traits() const override { return limits_.traits; }
  std::string version() const override { return limits_.name; }

  std::shared_ptr<Device> openDevice(const CardId& /*card*/) override {
    return std::make_shared<SimulatedDevice>(limits_.name);
  }

  std::unique_ptr<Collectives> connect(const ConnectInfo& info) override {
    return std::make_unique<MockCollectives>(limits_, static_cast<SimulatedDevice&>(*info.device),
                                             info.group);
  }

 private:
  Limits limits_;
};

Limits likeBkcl() {
  Limits limits{"Mock card, like Kunlun",
                {DType::Int8, DType::Int16, DType::Uint16, DType::Uint32, DType::Uint64},
                {ReduceOp::Avg, ReduceOp::And, ReduceOp::Or, ReduceOp::Xor},
                {}};
  limits.traits.reduceNeedsOutput = true;
  return limits;
}

Limits likeHccl() {
  Limits limits{"Mock card, like Gaudi",
                {DType::Int8, DType::Uint8, DType::Int16, DType::Uint16, DType::Int64,
                 DType::Uint64, DType::Float64},
                {ReduceOp::Prod, ReduceOp::Avg, ReduceOp::And, ReduceOp::Or, ReduceOp::Xor},
                {}};
  limits.traits.gathersInPlace = limits.traits.scattersInPlace = true;
  limits.traits.oneThread = true;
  return limits;
}

}  // namespace

Vendor& loadMock(const std::vector<std::string>& like) {
  static auto* plain = new MockVendor({"Mock card", {}, {}, {}});
  static auto* bkcl = new MockVendor(likeBkcl());
  static auto* hccl = new MockVendor(likeHccl());
  if (like.empty()) return *plain;
  if (like.front() == "bkcl") return *bkcl;
  if (like.front() == "hccl") return *hccl;
  throw Error(ErrorCode::InvalidArgument, "The mock cannot be like '" + like.front() + "'");
}

}  // namespace collectives
