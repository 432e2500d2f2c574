#include "backends/ccl/fallbacks.h"

#include <utility>

#include "kernels/reduce.h"
#include "util/sizes.h"

namespace collectives {

Fallbacks::Fallbacks(Device* device, std::unique_ptr<Collectives> library, const Traits& traits,
                     int rank, int size)
    : traits_(traits),
      rank_(rank),
      size_(size),
      copier_(Copier::create(device)),
      slices_(device, Scratch::Place::OnDevice),
      library_(std::move(library)) {}

bool Fallbacks::supports(CollectiveType collective, DType dtype, ReduceOp op) const {
  // An allreduce can stand in for a reduce.
  return (collective != CollectiveType::ReduceScatter || library_->supports(collective)) &&
         library_->supports(dtype, op);
}

void Fallbacks::reserve(size_t bytes) {
  slices_.reserve(bytes);
  copier_->reserve(bytes);
  if (traits_.hasDevices && hostSlices_.size() < bytes) hostSlices_.resize(bytes);
}

void Fallbacks::start(const Step& step, Waiter& waiter) {
  if (!reduces(step.collective)) return move(step);
  if (step.composed) return compose(step, waiter);
  const bool viaAllreduce = step.collective == CollectiveType::Reduce && !hasReduce();
  enqueue(viaAllreduce ? CollectiveType::Allreduce : step.collective, step, step.dtype);
}

void Fallbacks::start(const std::vector<P2pRequest>& requests) {
  if (requests.empty()) return;
  for (const P2pRequest& request : requests) pendingWork_.add(request.count * sizeOf(traits_.word));
  library_->enqueue(requests);
}

void Fallbacks::finish(Waiter& waiter) {
  pendingWork_.await([this] { return library_->poll(); }, waiter);
  copier_->finish(waiter);
}

bool Fallbacks::isIdle() noexcept {
  using AfterFailure = Traits::AfterFailure;
  if (!copier_->isIdle()) return false;
  if (traits_.afterFailure == AfterFailure::Destroy) return true;
  if (traits_.afterFailure == AfterFailure::Leak) return pendingWork_.empty();
  return pendingWork_.isIdle([this] { return library_->poll(); });
}

void Fallbacks::enqueue(CollectiveType collective, const Step& step, DType dtype) {
  pendingWork_.add(step.bytes * size_);
  library_->enqueue(
      {collective, dtype, step.op, step.root, step.input, step.output, countOf(dtype, step.bytes)});
}

void Fallbacks::move(const Step& step) {
  const bool rooted =
      step.collective == CollectiveType::Gather || step.collective == CollectiveType::Scatter;
  if (rooted || !library_->supports(step.collective)) return moveWithP2p(step);
  enqueue(step.collective, step, traits_.word);
}

void Fallbacks::moveWithP2p(const Step& step) {
  const CollectiveShape shape = shapeOf(step.collective);
  const auto sendsTo = [&](int source, int destination) {
    return shape.isSource(source, step.root) && shape.isDestination(destination, step.root);
  };
  const auto inputFor = [&](int destination) {
    return step.input + (shape.blockPerDestination ? destination * step.bytes : 0);
  };
  const auto outputFor = [&](int source) {
    return step.output + (shape.blockPerSource ? source * step.bytes : 0);
  };
  const size_t count = countOf(traits_.word, step.bytes);

  std::vector<P2pRequest> requests;
  for (int peer = 0; peer < size_; ++peer) {
    if (peer == rank_) continue;
    if (sendsTo(rank_, peer)) requests.push_back({true, peer, inputFor(peer), count});
    if (sendsTo(peer, rank_)) requests.push_back({false, peer, outputFor(peer), count});
  }
  if (sendsTo(rank_, rank_))
    copier_->upload(outputFor(rank_), 0, {inputFor(rank_), true}, step.bytes);
  start(requests);
}

// A composed reduction is an alltoall, a reduction of this rank's slice on the host in rank order,
// and an allgather of the results.
void Fallbacks::compose(const Step& step, Waiter& waiter) {
  const bool scattered = step.collective == CollectiveType::ReduceScatter;
  Step part = step;
  part.bytes = scattered ? step.bytes : roundUp(divideUp(step.bytes, size_), sizeof(uint64_t));
  part.collective = CollectiveType::Alltoall;
  part.output = slices_.data();
  move(part);
  finish(waiter);

  std::byte* host = traits_.hasDevices ? hostSlices_.data() : slices_.data();
  if (traits_.hasDevices) {
    copier_->download({host, false}, slices_.data(), 0, part.bytes * size_);
    copier_->finish(waiter);
  }
  std::vector<const std::byte*> sources(size_);
  for (int source = 0; source < size_; ++source) sources[source] = host + source * part.bytes;
  reduceOnHost(step.dtype, step.op, sources.data(), size_, &host, 1,
               countOf(step.dtype, part.bytes));
  copier_->upload(scattered ? step.output : slices_.data(), 0, {host, false}, part.bytes);
  copier_->finish(waiter);
  if (scattered) return;

  part.collective = CollectiveType::Allgather;
  part.input = slices_.data();
  part.output = step.output;
  move(part);
}

}  // namespace collectives
