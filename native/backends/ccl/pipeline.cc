#include "backends/ccl/pipeline.h"

#include <algorithm>
#include <utility>

#include "kernels/reduce.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// A batch's calls settle together, so it is kept short.
constexpr size_t kMaxChunksInBatch = 32;
constexpr size_t kMaxBatches = 16;
// MPI takes memory for each call in flight. Past this, a stream needs only one batch in reserve.
constexpr size_t kAmpleBytesInFlight = 64 * kMiB;

constexpr size_t kDivideBytes = 64 * kKiB;

bool isStaged(const Work& work) { return work.access >= Work::Access::Staged; }

}  // namespace

void Pipeline::add(Work work) {
  const Call& call = *work.call;
  const bool inStreamOrder = !isStaged(work) && fallbacks_.runsInStreamOrder(call.collective);
  items_.push_back({std::move(work), Footprint(call, fallbacks_.size()), inStreamOrder});
}

bool Pipeline::advance(Waiter& waiter) {
  if (batches_.empty()) return startBatch();
  Batch& newest = batches_.back();
  if (newest.stage == Batch::Stage::Uploaded) {
    for (const Chunk& chunk : newest.chunks) fallbacks_.start(chunk.step, waiter);
    fallbacks_.recordEvent();
    newest.stage = Batch::Stage::Running;
    return true;
  }
  Batch& oldest = batches_.front();
  if (oldest.stage == Batch::Stage::Run) {
    if (oldest.slot != nullptr) download(oldest);
    oldest.stage = oldest.slot != nullptr ? Batch::Stage::Downloading : Batch::Stage::Downloaded;
    return true;
  }
  if (newest.stage != Batch::Stage::Uploading && startBatch()) return true;
  if (oldest.stage != Batch::Stage::Downloaded) return false;
  finishBatch(waiter);
  return true;
}

// Copies come first, since a library that blocks would keep us from them for a whole collective.
bool Pipeline::poll() {
  if (batches_.empty()) return false;
  const auto moveOn = [](Batch& batch, Batch::Stage stage) {
    batch.stage = stage;
    return true;
  };
  if (batches_.back().stage == Batch::Stage::Uploading && staging_.up().poll())
    return moveOn(batches_.back(), Batch::Stage::Uploaded);
  Batch& oldest = batches_.front();
  if (oldest.stage == Batch::Stage::Downloading && staging_.down().poll())
    return moveOn(oldest, Batch::Stage::Downloaded);
  return oldest.stage == Batch::Stage::Running && fallbacks_.pollEvent() &&
         moveOn(oldest, Batch::Stage::Run);
}

void Pipeline::await(FunctionRef<bool()> other, Waiter& waiter) {
  bool hasNews = false;
  waiter.poll([&] { return hasNews || other() || (hasNews = poll()); },
              PendingWork::busyTimeFor(bytesInFlight_ * fallbacks_.size()));
}

void Pipeline::launch(Waiter& waiter) {
  while (batches_.empty() || batches_.front().stage < Batch::Stage::Running) {
    if (!advance(waiter)) await([] { return false; }, waiter);
  }
}

void Pipeline::drain(Waiter& waiter) {
  while (!isIdle()) {
    if (!advance(waiter)) await([] { return false; }, waiter);
  }
}

void Pipeline::clear() {
  finished_ = added();
  items_.clear();
  batches_.clear();
  started_ = unordered_ = bytesInFlight_ = 0;
  slotsFreed_ = slotsTaken_;
  fallbacks_.forgetRefusedStep();
}

bool Pipeline::startBatch() {
  const bool isAmple = batches_.size() >= 2 && bytesInFlight_ >= kAmpleBytesInFlight;
  if (isAmple || batches_.size() == kMaxBatches) return false;
  Batch batch;
  while (started_ < items_.size() && batch.chunks.size() < kMaxChunksInBatch) {
    Item& item = items_[started_];
    const bool isNew = item.started == 0;
    if (isNew && separatesCalls_ && !batch.chunks.empty() && !item.work.continuesCall) break;
    if ((isNew && !mayStart(started_)) || !addChunk(batch, item)) break;
    if (item.started < item.work.call->bytes) break;
    ++started_;
    ++batch.itemsEnded;
    unordered_ += item.inStreamOrder ? 0 : 1;
  }
  if (batch.chunks.empty()) return false;
  bytesInFlight_ += batch.bytes;
  batch.stage = batch.slot != nullptr ? Batch::Stage::Uploading : Batch::Stage::Uploaded;
  batches_.push_back(std::move(batch));
  if (batches_.back().slot != nullptr) upload(batches_.back());
  return true;
}

bool Pipeline::mayStart(size_t index) const {
  const Item& item = items_[index];
  // This waits for the peers, and earlier calls must be free to settle meanwhile.
  if (item.work.method != Method::Native) return index == 0;
  if (item.inStreamOrder && unordered_ == 0) return true;
  return std::none_of(items_.begin(), items_.begin() + static_cast<ptrdiff_t>(index),
                      [&](const Item& earlier) {
                        return !(item.inStreamOrder && earlier.inStreamOrder) &&
                               item.footprint.conflictsWith(earlier.footprint);
                      });
}

// Some libraries need an output for a reduce on every rank. Off the root, a direct reduce gives
// them its input, which they are known to leave unchanged, and a chunked one a staging buffer.
bool Pipeline::usesSlot(const Work& work) const {
  const Call& call = *work.call;
  return isStaged(work) ||
         (work.access == Work::Access::Chunked && call.collective == CollectiveType::Reduce &&
          fallbacks_.rank() != call.root && fallbacks_.reduceNeedsOutput());
}

// Adds the item's next chunk, unless the batch has no room for it.
bool Pipeline::addChunk(Batch& batch, Item& item) {
  const Work& work = item.work;
  const Call& call = *work.call;
  const size_t unit = sizeOf(reduces(call.collective) ? call.dtype : fallbacks_.traits().word);
  const size_t most =
      work.access == Work::Access::Direct
          ? std::min(fallbacks_.traits().maxCount, SIZE_MAX / sizeof(uint64_t)) * unit
          : staging_.chunkBytesPerBlock(call.collective);
  const Range range{item.started, std::min(most, call.bytes - item.started)};
  const size_t bytes = roundUp(range.length, sizeof(uint64_t)) *
                       shapeOf(call.collective).maxBlocks(fallbacks_.size());
  if (!batch.chunks.empty() && batch.bytes + bytes > staging_.chunkBytes()) return false;

  const size_t offset = batch.slotBytes;
  if (usesSlot(work)) {
    const bool isFull = batch.slot != nullptr ? offset + bytes > staging_.capacity()
                                              : slotsTaken_ - slotsFreed_ == Staging::kSlots;
    if (isFull) return false;
    if (batch.slot == nullptr) batch.slot = &staging_.slot(slotsTaken_++);
    const bool isPadded = work.method != Method::Native;
    batch.slotBytes += roundUp(isPadded ? fallbacks_.paddedBytes(bytes) : bytes, kCacheLine);
  }
  batch.chunks.push_back({&item, range, stepOf(work, range, batch.slot, offset), offset});
  batch.bytes += bytes;
  item.started += range.length;
  return true;
}

Step Pipeline::stepOf(const Work& work, Range range, const Staging::Slot* slot,
                      size_t offset) const {
  const Call& call = *work.call;
  const ReduceOp op = work.dividesAfter ? ReduceOp::Sum : call.op;
  Step step{call.collective, call.dtype, op,           work.method,      call.root,
            nullptr,         nullptr,    range.length, call.pieces.get()};
  const bool reducesNatively = reduces(call.collective) && work.method == Method::Native;
  if (!reducesNatively) step.bytes = roundUp(step.bytes, sizeOf(fallbacks_.traits().word));

  const auto at = [&](Buffer array) {
    return array.address ? array.address + range.offset : nullptr;
  };
  step.input = isStaged(work) ? slot->input.data() + offset : at(call.input);
  step.output = usesSlot(work) ? slot->output.data() + offset : at(call.output);
  // A broadcast's root downloads nothing and the others upload nothing, so one buffer serves both.
  if (call.collective == CollectiveType::Broadcast || work.access == Work::Access::StagedInPlace) {
    step.output = step.input;
  } else if (reducesNatively && call.collective == CollectiveType::Reduce &&
             fallbacks_.rank() != call.root) {
    if (!usesSlot(work)) step.output = step.input;
    if (!fallbacks_.reduceNeedsOutput()) step.output = nullptr;
  }
  return step;
}

void Pipeline::upload(const Batch& batch) {
  for (const Chunk& chunk : batch.chunks) {
    const Call& call = *chunk.item->work.call;
    const CollectiveShape shape = shapeOf(call.collective);
    if (!isStaged(chunk.item->work) || !shape.isSource(fallbacks_.rank(), call.root)) continue;
    for (size_t block = 0; block < shape.inputBlocks(fallbacks_.size()); ++block) {
      forEachFragment(call, chunk.range, [&](const Fragment& fragment) {
        staging_.up().upload(batch.slot->input.data(),
                             chunk.offset + block * chunk.step.bytes + fragment.offsetInRange,
                             fragment.input + block * call.bytes, fragment.bytes);
      });
    }
  }
  staging_.up().flush();
}

void Pipeline::download(const Batch& batch) {
  for (const Chunk& chunk : batch.chunks) {
    const Work& work = chunk.item->work;
    const Call& call = *work.call;
    const CollectiveShape shape = shapeOf(call.collective);
    const bool isNeeded = call.collective == CollectiveType::Broadcast
                              ? fallbacks_.rank() != call.root
                              : shape.isDestination(fallbacks_.rank(), call.root);
    if (!isStaged(work) || !(isNeeded || work.access == Work::Access::StagedInPlace)) continue;
    for (size_t block = 0; block < shape.outputBlocks(fallbacks_.size()); ++block) {
      forEachFragment(call, chunk.range, [&](const Fragment& fragment) {
        staging_.down().download(
            fragment.output + block * call.bytes, chunk.step.output - chunk.offset,
            chunk.offset + block * chunk.step.bytes + fragment.offsetInRange, fragment.bytes);
      });
    }
  }
  staging_.down().flush();
}

void Pipeline::divide(const Chunk& chunk, Waiter& waiter) const {
  const Call& call = *chunk.item->work.call;
  if (!shapeOf(call.collective).isDestination(fallbacks_.rank(), call.root)) return;
  for (size_t index = 0; index * kDivideBytes < chunk.range.length; ++index) {
    waiter.poll([] { return true; }, 0s);  // which lets the other fibers of a shared thread run
    const auto lock = waiter.lockArrays();
    forEachFragment(call, chunk.range.piece(index, kDivideBytes), [&](const Fragment& fragment) {
      divideOnHost(call.dtype, fragment.output.address, countOf(call.dtype, fragment.bytes),
                   fallbacks_.size());
    });
  }
}

void Pipeline::finishBatch(Waiter& waiter) {
  const Batch& batch = batches_.front();
  if (batch.slot != nullptr) {
    staging_.down().finish(waiter);
    ++slotsFreed_;
  }
  for (const Chunk& chunk : batch.chunks) {
    if (chunk.item->work.dividesAfter) divide(chunk, waiter);
  }
  for (size_t count = 0; count < batch.itemsEnded; ++count) {
    unordered_ -= items_.front().inStreamOrder ? 0 : 1;
    items_.pop_front();
  }
  started_ -= batch.itemsEnded;
  finished_ += batch.itemsEnded;
  bytesInFlight_ -= batch.bytes;
  batches_.pop_front();
}

}  // namespace collectives
