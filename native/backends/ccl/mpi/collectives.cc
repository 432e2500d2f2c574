#include "backends/ccl/mpi/collectives.h"

#include <climits>

namespace collectives::mpi {
namespace {

constexpr int kMessageTag = 0;
constexpr int kBlockTag = 1;

bool hasBlockPerRank(Operation operation) {
  return operation == Operation::ReduceScatter || operation == Operation::Allgather ||
         operation == Operation::Alltoall;
}

}  // namespace

Communicator::Communicator(const Api& api, World& world, const Meeting& meeting)
    : api_(api), world_(world), size_(meeting.size), handle_(world.connect(meeting)) {}

Communicator::~Communicator() { world_.release(handle_); }

bool Communicator::offers(Operation /*operation*/) const { return true; }

bool Communicator::offers(DType dtype, Op op) const {
  return api_.of(dtype) != 0 && api_.of(op) != 0 && !api_.abi.miscomputes(dtype, op);
}

void Communicator::enqueue(const Request& request) {
  if (hasBlockPerRank(request.operation) && request.count * size_ > INT_MAX) {
    enqueueBlockByBlock(request);
    return;
  }
  const void* input = request.input == request.output ? api_.abi.inPlace : request.input;
  void* output = request.output;
  const int count = static_cast<int>(request.count);
  const Handle type = api_.of(request.dtype);
  const Handle op = api_.of(request.op);
  switch (request.operation) {
    case Operation::Allreduce:
      return api_.iallreduce(input, output, count, type, op, handle_, newRequest());
    case Operation::Reduce:
      return api_.ireduce(input, output, count, type, op, request.root, handle_, newRequest());
    case Operation::ReduceScatter:
      return api_.ireduceScatterBlock(input, output, count, type, op, handle_, newRequest());
    case Operation::Broadcast:
      return api_.ibcast(output, count, type, request.root, handle_, newRequest());
    case Operation::Allgather:
      return api_.iallgather(input, count, type, output, count, type, handle_, newRequest());
    case Operation::Alltoall:
      return api_.ialltoall(input, count, type, output, count, type, handle_, newRequest());
    default:
      throw Error(ErrorCode::Backend,
                  std::string("MPI was asked for ") + nameOf(request.operation));
  }
}

// Libraries multiply a block's count by a rank in an int, which would overflow.
void Communicator::enqueueBlockByBlock(const Request& request) {
  const int count = static_cast<int>(request.count);
  const Handle type = api_.of(request.dtype);
  for (int peer = 0; peer < size_; ++peer) {
    const size_t offset = request.count * sizeOf(request.dtype) * peer;
    const std::byte* input =
        request.input + (request.operation == Operation::Allgather ? 0 : offset);
    if (request.operation == Operation::ReduceScatter) {
      api_.ireduce(input, request.output, count, type, api_.of(request.op), peer, handle_,
                   newRequest());
    } else {
      api_.irecv(request.output + offset, count, type, peer, kBlockTag, handle_, newRequest());
      api_.isend(input, count, type, peer, kBlockTag, handle_, newRequest());
    }
  }
}

void Communicator::enqueue(const std::vector<Message>& messages) {
  const Handle type = api_.of(DType::Uint8);
  for (const Message& message : messages) {
    const int count = static_cast<int>(message.count);
    if (message.outgoing) {
      api_.isend(message.address, count, type, message.peer, kMessageTag, handle_, newRequest());
    } else {
      api_.irecv(message.address, count, type, message.peer, kMessageTag, handle_, newRequest());
    }
  }
}

// Testing any request moves all of them along.
bool Communicator::poll() {
  for (; !requests_.empty(); requests_.pop_back()) {
    int done = 0;
    api_.test(&requests_.back(), &done, api_.abi.statusIgnore);
    if (done == 0) return false;
  }
  return true;
}

}  // namespace collectives::mpi
