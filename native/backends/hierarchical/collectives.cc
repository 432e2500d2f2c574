#include "backends/hierarchical/collectives.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

#include "backends/ccl/queued_collectives.h"
#include "backends/cpu/backend.h"
#include "backends/hierarchical/host_group.h"
#include "kernels/reduce.h"
#include "transport/peer_sockets.h"
#include "util/env_param.h"
#include "util/sizes.h"

namespace collectives::hierarchical {
namespace {

// A chunk stays in cache from one level to the next, and all buffers together stay under 32 MiB.
constexpr size_t kChunkBytes = 2 * kMiB;

// Which ranks share a host. Hosts are numbered in the order of their first ranks, the leaders.
struct Layout {
  explicit Layout(const std::vector<int>& hostIds) {
    std::map<int, int> numbers;
    for (const int id : hostIds) {
      const auto [entry, isNew] = numbers.insert({id, static_cast<int>(ranksOn.size())});
      const auto rank = static_cast<int>(hostOf.size());
      if (isNew) {
        ranksOn.emplace_back();
        leaders.push_back(rank);
      }
      std::vector<int>& ranks = ranksOn[entry->second];
      hostOf.push_back(entry->second);
      localRankOf.push_back(static_cast<int>(ranks.size()));
      ranks.push_back(rank);
      mostOnHost = std::max(mostOnHost, ranks.size());
    }
  }

  std::vector<std::vector<int>> ranksOn;  // by host
  std::vector<int> leaders;               // by host
  std::vector<int> hostOf;                // by rank
  std::vector<int> localRankOf;           // by rank
  size_t mostOnHost = 0;
};

// Sums and products of 16-bit floats are accumulated in float32, and rounded once.
bool isWidened(DType dtype, ReduceOp op) {
  return isFloat(dtype) && sizeOf(dtype) < sizeof(float) && op != ReduceOp::Max &&
         op != ReduceOp::Min;
}

Call callOf(const Request& request) {
  Call call;
  call.collective = request.collective;
  call.dtype = request.dtype;
  call.op = request.op;
  call.root = request.root;
  call.input = {const_cast<std::byte*>(request.input), false};
  call.output = {request.output, false};
  call.bytes = request.count * sizeOf(request.dtype);
  return call;
}

Request moving(CollectiveType collective, int root, const std::byte* input, std::byte* output,
               size_t bytes) {
  return {collective, DType::Uint8, ReduceOp::Sum, root, input, output, bytes};
}

class TwoLevels final : public QueuedCollectives {
 public:
  TwoLevels(const ConnectInfo& info, CreateNetwork createNetwork)
      : waiter_(info.waiter.forQueue()),
        rank_(info.rank),
        size_(info.size),
        layout_(info.hosts),
        host_(layout_.hostOf[rank_]),
        chunk_(chunkParam(kChunkBytes)),
        local_(info.group, layout_.ranksOn[host_], waiter_) {
    std::vector<int> all(size_);
    std::iota(all.begin(), all.end(), 0);
    everyone_ = createNetwork(rank_, connectPeers(info.group, all, waiter_), waiter_);
    if (isFlat() || isOneHost()) return;
    auto sockets =
        connectPeers(info.group, isLeader() ? layout_.leaders : std::vector<int>(), waiter_);
    if (isLeader()) leaders_ = createNetwork(host_, std::move(sockets), waiter_);
  }

  bool supports(CollectiveType /*collective*/) const override { return true; }

  // With one rank on each host, composing rounds only once too, and sends half as much.
  bool supports(DType dtype, ReduceOp op) const override {
    return !isFlat() || !isWidened(dtype, op);
  }

  void wake() override { local_.backend().wake(); }
  void abandon() noexcept override { local_.backend().abandonCalls(); }

 private:
  bool isFlat() const { return layout_.mostOnHost == 1; }
  bool isOneHost() const { return layout_.leaders.size() == 1; }
  bool isLeader() const { return layout_.localRankOf[rank_] == 0; }

  bool run(const std::vector<P2pRequest>& requests) override {
    everyone_->run(requests);
    return true;
  }

  bool run(const Request& request) override {
    const CollectiveType collective = request.collective;
    if (isOneHost() && size_ > 1) {
      local_.run(callOf(request));
    } else if (reduces(collective)) {
      reduce(request);
    } else if (isFlat() || collective == CollectiveType::Alltoall) {
      // Each block of an alltoall has one destination, so combining them would save nothing.
      everyone_->run(request);
    } else {
      collective == CollectiveType::Broadcast ? broadcast(request) : allgather(request);
    }
    return true;
  }

  void withinHost(const Request& request) {
    if (layout_.ranksOn[host_].size() > 1) return local_.run(callOf(request));
    if (request.input != request.output)
      std::memcpy(request.output, request.input, request.count * sizeOf(request.dtype));
  }

  void betweenHosts(const Request& request) {
    if (isLeader()) (isFlat() ? everyone_ : leaders_)->run(request);
  }

  std::byte* scratch(size_t bytes) {
    if (scratch_.size() < bytes) scratch_.resize(bytes);
    return scratch_.data();
  }

  // Each of the three reductions is an allreduce of the whole input, of which a rank keeps a part.
  void reduce(const Request& request) {
    const CollectiveShape shape = shapeOf(request.collective);
    const size_t total = request.count * shape.inputBlocks(size_);
    const size_t first = shape.blockPerDestination ? rank_ * request.count : 0;
    const size_t kept = shape.isDestination(rank_, request.root) ? request.count : 0;

    const bool widened = isWidened(request.dtype, request.op);
    const DType dtype = widened ? DType::Float32 : request.dtype;
    const ReduceOp op = request.op == ReduceOp::Avg ? ReduceOp::Sum : request.op;
    const bool inOutput = kept == total && !widened;
    // An allreduce with one level needs no buffer, and the engine keeps a longer one streaming.
    const bool isWhole = isFlat() && request.collective == CollectiveType::Allreduce;
    const size_t most = isWhole ? total : chunk_ / sizeOf(dtype);
    const size_t given = sizeOf(request.dtype);

    for (size_t begin = 0; begin < total; begin += most) {
      const size_t count = std::min(most, total - begin);
      const std::byte* input = request.input + begin * given;
      std::byte* result =
          inOutput ? request.output + begin * given : scratch(count * sizeOf(dtype));
      if (widened) widenOnHost(request.dtype, std::exchange(input, result), result, count);
      allreduce({CollectiveType::Allreduce, dtype, op, 0, input, result, count});

      const size_t from = std::max(begin, first);
      const size_t to = std::min(begin + count, first + kept);
      if (from >= to) continue;
      std::byte* own = result + (from - begin) * sizeOf(dtype);
      std::byte* output = request.output + (from - first) * given;
      if (request.op == ReduceOp::Avg) divideOnHost(dtype, own, to - from, size_);
      if (widened) {
        narrowOnHost(request.dtype, own, output, to - from);
      } else if (!inOutput) {
        std::memcpy(output, own, (to - from) * given);
      }
    }
  }

  void allreduce(Request request) {
    if (isFlat()) return betweenHosts(request);
    std::byte* result = request.output;
    withinHost({CollectiveType::Reduce, request.dtype, request.op, 0, request.input,
                isLeader() ? result : nullptr, request.count});
    request.input = result;
    betweenHosts(request);
    withinHost(moving(CollectiveType::Broadcast, 0, result, result,
                      request.count * sizeOf(request.dtype)));
  }

  void broadcast(const Request& request) {
    const int rootHost = layout_.hostOf[request.root];
    for (size_t done = 0; done < request.count; done += chunk_) {
      const auto from = [&](int root) {
        std::byte* data = request.output + done;
        return moving(CollectiveType::Broadcast, root, data, data,
                      std::min(chunk_, request.count - done));
      };
      if (host_ == rootHost) withinHost(from(layout_.localRankOf[request.root]));
      betweenHosts(from(rootHost));
      if (host_ != rootHost) withinHost(from(0));
    }
  }

  // The blocks travel host by host, and are then put in rank order.
  void allgather(const Request& request) {
    const size_t most = std::max(chunk_ / size_, kCacheLine);
    for (size_t done = 0; done < request.count; done += most) {
      const size_t bytes = std::min(most, request.count - done);
      std::vector<size_t> byHost;
      byHost.reserve(layout_.ranksOn.size());
      for (const std::vector<int>& ranks : layout_.ranksOn) byHost.push_back(ranks.size() * bytes);
      std::byte* all = scratch(bytes * size_);
      std::byte* ours = all + std::accumulate(byHost.begin(), byHost.begin() + host_, size_t{0});
      withinHost(moving(CollectiveType::Gather, 0, request.input + done,
                        isLeader() ? ours : nullptr, bytes));
      if (isLeader()) leaders_->allgatherv(all, byHost);
      withinHost(moving(CollectiveType::Broadcast, 0, all, all, bytes * size_));
      for (const std::vector<int>& ranks : layout_.ranksOn) {
        for (const int rank : ranks) {
          std::memcpy(request.output + rank * request.count + done, all, bytes);
          all += bytes;
        }
      }
    }
  }

  Waiter waiter_;
  const int rank_;
  const int size_;
  const Layout layout_;
  const int host_;
  const size_t chunk_;
  HostGroup local_;
  std::unique_ptr<Network> everyone_;
  std::unique_ptr<Network> leaders_;  // if this is one, and the job has two levels
  std::vector<std::byte> scratch_;
};

}  // namespace

Traits traits() {
  Traits traits;
  traits.word = DType::Uint8;
  traits.hasDevices = false;
  traits.chunkBytes = kChunkBytes;
  traits.gathersInPlace = traits.scattersInPlace = true;
  traits.afterFailure = Traits::AfterFailure::Destroy;
  return traits;
}

std::shared_ptr<HostAllocation> allocate(size_t bytes) {
  return createCpuBackend()->allocate(bytes);
}

std::unique_ptr<Collectives> connect(const ConnectInfo& info, CreateNetwork createNetwork) {
  try {
    return std::make_unique<TwoLevels>(info, createNetwork);
  } catch (Error& error) {
    // The ranks have met already, so a socket can fail only for lack of descriptors or ports. With
    // this code, a split leaves its parent usable.
    if (error.code == ErrorCode::Rendezvous) error.code = ErrorCode::OutOfMemory;
    throw;
  }
}

}  // namespace collectives::hierarchical
