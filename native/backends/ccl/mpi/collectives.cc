#include "backends/ccl/mpi/collectives.h"

#include <array>
#include <climits>

namespace collectives::mpi {
namespace {

constexpr int kMessageTag = 0;
constexpr int kBlockTag = 1;

bool hasBlockPerRank(CollectiveType collective) {
  return collective == CollectiveType::ReduceScatter || collective == CollectiveType::Allgather ||
         collective == CollectiveType::Alltoall;
}

}  // namespace

MpiCollectives::MpiCollectives(const Api& api, World& world, const ConnectInfo& info)
    : api_(api),
      world_(world),
      rank_(info.rank),
      size_(info.size),
      handle_(world.connect(info)),
      progressHold_(world.progress().probeWhileHeld()) {}

MpiCollectives::~MpiCollectives() { world_.release(handle_); }

bool MpiCollectives::supports(CollectiveType /*collective*/) const { return true; }

bool MpiCollectives::supports(DType dtype, ReduceOp op) const {
  return api_.of(dtype) != 0 && api_.of(op) != 0 && !api_.abi.miscomputes(dtype, op);
}

void MpiCollectives::enqueue(const Request& request) {
  if (request.pieces != nullptr) return enqueueUneven(request);
  if (hasBlockPerRank(request.collective) && request.count * size_ > INT_MAX) {
    enqueueBlockByBlock(request);
    return;
  }
  const void* input = request.input == request.output ? api_.abi.inPlace : request.input;
  void* output = request.output;
  const int count = static_cast<int>(request.count);
  const Handle type = api_.of(request.dtype);
  const Handle op = api_.of(request.op);
  switch (request.collective) {
    case CollectiveType::Allreduce:
      return api_.iallreduce(input, output, count, type, op, handle_, newRequest());
    case CollectiveType::Reduce:
      return api_.ireduce(input, output, count, type, op, request.root, handle_, newRequest());
    case CollectiveType::ReduceScatter:
      return api_.ireduceScatterBlock(input, output, count, type, op, handle_, newRequest());
    case CollectiveType::Broadcast:
      return api_.ibcast(output, count, type, request.root, handle_, newRequest());
    case CollectiveType::Allgather:
      input = inputOfAllgather(request, rank_ * request.count * sizeOf(request.dtype));
      return api_.iallgather(input, count, type, output, count, type, handle_, newRequest());
    case CollectiveType::Alltoall:
      return api_.ialltoall(input, count, type, output, count, type, handle_, newRequest());
    default:
      throw Error(ErrorCode::Backend,
                  std::string("MPI was asked for ") + nameOf(request.collective));
  }
}

const void* MpiCollectives::inputOfAllgather(const Request& request, size_t ownOffset) const {
  return request.input == request.output + ownOffset ? api_.abi.inPlace : request.input;
}

void MpiCollectives::enqueueUneven(const Request& request) {
  const auto layoutOf = [&](const std::vector<Range>& pieces) {
    Layout layout;
    for (const Range& piece : pieces) {
      layout.counts.push_back(static_cast<int>(countOf(request.dtype, piece.length)));
      layout.offsets.push_back(static_cast<int>(countOf(request.dtype, piece.offset)));
    }
    return layout;
  };
  sent_ = layoutOf(request.pieces->sent);
  received_ = layoutOf(request.pieces->received);
  // An empty array may have no address, or that of the other, and some libraries refuse both.
  static std::array<uint64_t, 2> unused;
  const void* input =
      extentOf(request.pieces->sent) > 0 ? static_cast<const void*>(request.input) : &unused[0];
  void* output =
      extentOf(request.pieces->received) > 0 ? static_cast<void*>(request.output) : &unused[1];
  const Handle type = api_.of(request.dtype);
  if (request.collective == CollectiveType::ReduceScatter) {
    api_.ireduceScatter(input, output, sent_.counts.data(), type, api_.of(request.op), handle_,
                        newRequest());
  } else if (request.collective == CollectiveType::Allgather && api_.abi.hangsInAllgatherv) {
    enqueueAllgathervAsSends(request);
  } else if (request.collective == CollectiveType::Allgather) {
    const Range own = request.pieces->received[rank_];
    api_.iallgatherv(own.length > 0 ? inputOfAllgather(request, own.offset) : input,
                     sent_.counts[rank_], type, output, received_.counts.data(),
                     received_.offsets.data(), type, handle_, newRequest());
  } else {
    api_.ialltoallv(input, sent_.counts.data(), sent_.offsets.data(), type, output,
                    received_.counts.data(), received_.offsets.data(), type, handle_, newRequest());
  }
}

void MpiCollectives::enqueueAllgathervAsSends(const Request& allgather) {
  const Handle type = api_.of(allgather.dtype);
  const int ownCount = received_.counts[rank_];
  for (int peer = 0; peer < size_; ++peer) {
    std::byte* output = allgather.output + allgather.pieces->received[peer].offset;
    enqueueSendrecv(peer, type, allgather.input, ownCount, output, received_.counts[peer]);
  }
}

void MpiCollectives::enqueueSendrecv(int peer, Handle type, const std::byte* input, int sendCount,
                                     std::byte* output, int recvCount) {
  if (peer == rank_ && output == input) return;
  if (recvCount > 0) api_.irecv(output, recvCount, type, peer, kBlockTag, handle_, newRequest());
  if (sendCount > 0) api_.isend(input, sendCount, type, peer, kBlockTag, handle_, newRequest());
}

// Libraries multiply a block's count by a rank in an int, which would overflow.
void MpiCollectives::enqueueBlockByBlock(const Request& request) {
  const int count = static_cast<int>(request.count);
  const Handle type = api_.of(request.dtype);
  for (int peer = 0; peer < size_; ++peer) {
    const size_t offset = request.count * sizeOf(request.dtype) * peer;
    const std::byte* input =
        request.input + (request.collective == CollectiveType::Allgather ? 0 : offset);
    if (request.collective == CollectiveType::ReduceScatter) {
      api_.ireduce(input, request.output, count, type, api_.of(request.op), peer, handle_,
                   newRequest());
    } else {
      enqueueSendrecv(peer, type, input, count, request.output + offset, count);
    }
  }
}

void MpiCollectives::enqueue(const std::vector<P2pRequest>& requests) {
  const Handle type = api_.of(DType::Uint8);
  for (const P2pRequest& request : requests) {
    const int count = static_cast<int>(request.count);
    if (request.outgoing) {
      api_.isend(request.address, count, type, request.peer, kMessageTag, handle_, newRequest());
    } else {
      api_.irecv(request.address, count, type, request.peer, kMessageTag, handle_, newRequest());
    }
  }
}

// Testing any request moves all of them along.
bool MpiCollectives::testUntil(uint64_t count) {
  for (; finished_ < count; ++finished_, requests_.pop_front()) {
    int done = 0;
    api_.test(&requests_.front(), &done, api_.abi.statusIgnore);
    if (done == 0) return false;
  }
  return true;
}

bool MpiCollectives::pollEvent() {
  if (!testUntil(events_.front())) return false;
  events_.pop_front();
  return true;
}

}  // namespace collectives::mpi
