#include "backends/ccl/gloo/vendor.h"

#include <gloo/allgather.h>
#include <gloo/allgatherv.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/broadcast.h>
#include <gloo/common/error.h>
#include <gloo/config.h>
#include <gloo/types.h>

#include <algorithm>
#include <array>
#include <utility>

#include "backends/ccl/gloo/transport.h"
#include "backends/hierarchical/collectives.h"
#include "kernels/reduce.h"
#include "util/env_param.h"
#include "util/sizes.h"

namespace collectives {
namespace over_gloo {
namespace {

// Gloo's ring takes four round trips between two ranks, and its allgather one. So up to this size,
// counted over all ranks, each rank gets every array and reduces them itself.
constexpr size_t kAllgatherBytes = 512 * kKiB;
// The ring has two segments in flight. Short ones stay in cache, and long ones fill a slow link.
constexpr size_t kMinSegmentBytes = 128 * kKiB;
constexpr size_t kMaxSegmentBytes = 512 * kKiB;
// Gloo's own collectives use the first few prefixes.
constexpr uint8_t kP2pSlotPrefix = 0x80;
// A peer that fails closes its sockets. Its reason travels on another link, and may come later.
constexpr Duration kReasonLag = 2s;

uint8_t* bytesAt(const std::byte* address) {
  return reinterpret_cast<uint8_t*>(const_cast<std::byte*>(address));
}

class GlooNetwork final : public hierarchical::Network {
 public:
  GlooNetwork(int rank, std::vector<FileDescriptor> sockets, Waiter& waiter)
      : context_(std::make_shared<Context>(rank, std::move(sockets), waiter)),
        waiter_(waiter),
        allgatherBytes_(chunkParam(kAllgatherBytes)) {}

  void run(const Request& request) override {
    guarded([&] {
      switch (request.collective) {
        case CollectiveType::Allreduce:
          return allreduce(request);
        case CollectiveType::Broadcast:
          return broadcast(request);
        case CollectiveType::Allgather:
          return allgather(request.input, request.output, request.count);
        default:
          return alltoall(request);
      }
    });
  }

  void run(const std::vector<P2pRequest>& requests) override {
    guarded([&] {
      const uint64_t slot = gloo::Slot::build(kP2pSlotPrefix, 0);
      std::vector<std::unique_ptr<gloo::transport::UnboundBuffer>> buffers;
      for (const auto& [outgoing, peer, address, count] : requests) {
        auto& buffer = *buffers.emplace_back(context_->createUnboundBuffer(address, count));
        outgoing ? buffer.send(peer, slot) : buffer.recv(peer, slot);
      }
      for (size_t index = 0; index < requests.size(); ++index)
        requests[index].outgoing ? buffers[index]->waitSend() : buffers[index]->waitRecv();
    });
  }

  void allgatherv(std::byte* all, const std::vector<size_t>& bytes) override {
    guarded([&] {
      gloo::AllgathervOptions options(context_);
      options.setOutput(bytesAt(all), bytes);
      gloo::allgatherv(options);
    });
  }

 private:
  void guarded(FunctionRef<void()> work) {
    try {
      work();
      context_->flush();
    } catch (const gloo::IoException&) {
      waiter_.sleep(kReasonLag);
      throw Error(
          ErrorCode::Backend,
          "A connection that carries the arrays broke, though no rank has failed. Check the "
          "network between the hosts");
    } catch (const gloo::EnforceNotMet& error) {
      throw Error(ErrorCode::Backend,
                  "Gloo found the ranks out of step. Turn the check on to see "
                  "which calls differ. It says: " +
                      error.msg());
    }
  }

  void allreduce(const Request& request) {
    const size_t bytes = request.count * sizeOf(request.dtype);
    if (bytes * context_->size <= allgatherBytes_) return allgatherAndReduce(request, bytes);
    switch (sizeOf(request.dtype)) {
      case 1:
        return ring<uint8_t>(request);
      case 2:
        return ring<uint16_t>(request);
      case 4:
        return ring<uint32_t>(request);
      default:
        return ring<uint64_t>(request);
    }
  }

  void allgatherAndReduce(const Request& request, size_t bytes) {
    gathered_.resize(std::max(gathered_.size(), bytes * context_->size));
    allgather(request.input, gathered_.data(), bytes);
    std::vector<const std::byte*> sources(context_->size);
    for (size_t rank = 0; rank < sources.size(); ++rank) sources[rank] = &gathered_[rank * bytes];
    reduceOnHost(request.dtype, request.op, sources.data(), sources.size(), &request.output, 1,
                 request.count);
  }

  // Gloo needs only the size of an element, since our kernels do the arithmetic.
  template <typename Element>
  void ring(const Request& request) {
    gloo::AllreduceOptions options(context_);
    if (request.input != request.output)
      options.setInput(reinterpret_cast<Element*>(bytesAt(request.input)), request.count);
    options.setOutput(reinterpret_cast<Element*>(request.output), request.count);
    options.setMaxSegmentSize(
        std::clamp(request.count * sizeof(Element) / 8, kMinSegmentBytes, kMaxSegmentBytes));
    options.setReduceFunction([&](void* to, const void* a, const void* b, size_t count) {
      const std::array sources{static_cast<const std::byte*>(a), static_cast<const std::byte*>(b)};
      auto* target = static_cast<std::byte*>(to);
      reduceOnHost(request.dtype, request.op, sources.data(), sources.size(), &target, 1, count);
    });
    gloo::allreduce(options);
  }

  void broadcast(const Request& request) {
    gloo::BroadcastOptions options(context_);
    options.setOutput(bytesAt(request.output), request.count);
    options.setRoot(request.root);
    gloo::broadcast(options);
  }

  void allgather(const std::byte* input, std::byte* output, size_t bytes) {
    gloo::AllgatherOptions options(context_);
    // With no input, Gloo takes this rank's block from the output.
    if (input != output + context_->rank * bytes) options.setInput(bytesAt(input), bytes);
    options.setOutput(bytesAt(output), bytes * context_->size);
    gloo::allgather(options);
  }

  void alltoall(const Request& request) {
    gloo::AlltoallOptions options(context_);
    options.setInput(bytesAt(request.input), request.count * context_->size);
    options.setOutput(bytesAt(request.output), request.count * context_->size);
    gloo::alltoall(options);
  }

  const std::shared_ptr<Context> context_;
  Waiter& waiter_;
  const size_t allgatherBytes_;
  std::vector<std::byte> gathered_;
};

std::unique_ptr<hierarchical::Network> createNetwork(int rank, std::vector<FileDescriptor> sockets,
                                                     Waiter& waiter) {
  return std::make_unique<GlooNetwork>(rank, std::move(sockets), waiter);
}

class GlooVendor final : public Vendor {
 public:
  Traits traits() const override { return hierarchical::traits(); }

  std::string version() const override {
    return "Gloo " + std::to_string(GLOO_VERSION_MAJOR) + "." + std::to_string(GLOO_VERSION_MINOR) +
           "." + std::to_string(GLOO_VERSION_PATCH);
  }

  std::shared_ptr<HostAllocation> allocate(size_t bytes) const override {
    return hierarchical::allocate(bytes);
  }

  std::unique_ptr<Collectives> connect(const ConnectInfo& info) override {
    return hierarchical::connect(info, createNetwork);
  }
};

}  // namespace
}  // namespace over_gloo

Vendor& loadGloo(const std::vector<std::string>& /*libraries*/) {
  static Vendor* const vendor = new over_gloo::GlooVendor;
  return *vendor;
}

}  // namespace collectives
