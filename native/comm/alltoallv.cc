#include "comm/alltoallv.h"

#include <algorithm>
#include <utility>

#include "comm/consistency_check.h"

namespace collectives {

bool AlltoallvTask::run(Waiter& waiter) {
  return communicator.runInOrder(call, extentOf(sent), waiter, [&] {
    if (stage_ == Stage::Unstarted) {
      if (const auto obstacle = dependencies.obstacle())
        communicator.refuse(call, refusalFor(*obstacle), waiter);
      beginSizes();
    }
    if (stage_ == Stage::Sizes) {
      if (!communicator.backend().run(step_, waiter)) return false;
      beginPieces();
    }
    if (stage_ == Stage::Placing && !placeOutput(waiter)) return false;
    return communicator.backend().run(step_, waiter);
  });
}

std::string AlltoallvTask::describe() const { return describeCall(call, 1); }

void AlltoallvTask::beginSizes() {
  size_t largest = 0;
  for (const Range& piece : sent) largest = std::max(largest, piece.length);
  for (const Range& piece : sent) ours_.push_back({piece, largest});
  theirs_.resize(ours_.size());
  step_ = call;
  step_.issuedAs = call.collective;
  step_.collective = CollectiveType::Alltoall;
  step_.input = {reinterpret_cast<std::byte*>(ours_.data()), false};
  step_.output = {reinterpret_cast<std::byte*>(theirs_.data()), false};
  step_.bytes = sizeof(Offer);
  stage_ = Stage::Sizes;
}

void AlltoallvTask::beginPieces() {
  Pieces pieces{sent, {}, {}, {}};
  std::vector<size_t> sizes;
  step_.bytes = 0;
  for (const Offer& offer : theirs_) {
    sizes.push_back(offer.piece.length);
    pieces.atSource.push_back(offer.piece.offset);
    step_.bytes = std::max(step_.bytes, offer.largest);
  }
  pieces.received = endToEnd(sizes);
  step_.pieces = std::make_shared<Pieces>(std::move(pieces));
  step_.input = call.input;
  step_.output = call.output;
  stage_ = Stage::Placing;
}

// A rank that has no room refuses the second step, and so fails only this call, on every rank.
bool AlltoallvTask::placeOutput(Waiter& waiter) {
  const size_t bytes = extentOf(received());
  try {
    if (room && bytes > *room) {
      throw Error(ErrorCode::InvalidArgument, "out must hold the " +
                                                  std::to_string(countOf(call.dtype, bytes)) +
                                                  " elements that arrive, but has " +
                                                  std::to_string(countOf(call.dtype, *room)));
    }
    if (!room) {
      memory = call.input.onDevice ? allocateOnDevice(bytes)
                                   : std::shared_ptr<std::byte>(new std::byte[bytes],
                                                                std::default_delete<std::byte[]>());
      step_.output = {memory.get(), call.input.onDevice};
    }
  } catch (...) {
    const Error error = currentError();
    if (error.code != ErrorCode::InvalidArgument && error.code != ErrorCode::OutOfMemory) throw;
    if (waiter.onCaller()) return false;
    communicator.refuse(call, error, waiter);
  }
  stage_ = Stage::Pieces;
  return true;
}

}  // namespace collectives
