#include "backends/ccl/staging.h"

#include <algorithm>

#include "util/sizes.h"

namespace collectives {
namespace {

constexpr size_t kMinCapacity = 16 * kKiB;
constexpr auto kOnDevice = Scratch::Place::OnDevice;

}  // namespace

Staging::Staging(Device* device, Fallbacks& fallbacks)
    : fallbacks_(fallbacks),
      word_(sizeOf(fallbacks.traits().word)),
      chunk_(std::min(chunkBytes(), roundDown(fallbacks.traits().maxCount, kCacheLine))),
      inputs_{{{device, kOnDevice}, {device, kOnDevice}}},
      outputs_{{{device, kOnDevice}, {device, kOnDevice}}},
      up_(Copier::create(device)),
      down_(Copier::create(device)) {}

size_t Staging::chunkBytesPerBlock(CollectiveType collective) const {
  const size_t blocks = shapeOf(collective).maxBlocks(fallbacks_.size());
  return std::max(roundDown(chunk_ / blocks, kCacheLine), kCacheLine);
}

void Staging::reserve(CollectiveType collective, size_t bytes) {
  const size_t need = std::min(bytes, chunkBytesPerBlock(collective)) *
                      shapeOf(collective).maxBlocks(fallbacks_.size());
  if (need <= capacity_) return;
  size_t grown = kMinCapacity;
  while (grown < need) grown *= 2;
  const size_t bufferBytes = fallbacks_.paddedBytes(grown);
  for (Scratch& buffer : inputs_) buffer.reserve(bufferBytes);
  for (Scratch& buffer : outputs_) buffer.reserve(bufferBytes);
  up_->reserve(bufferBytes);
  down_->reserve(bufferBytes);
  fallbacks_.reserve(bufferBytes);
  capacity_ = grown;
}

bool Staging::isAccessible(Buffer buffer, size_t bytes, size_t unit) const {
  const bool reachable = buffer.onDevice || !fallbacks_.traits().hasDevices;
  return reachable && ((reinterpret_cast<uintptr_t>(buffer.address) | bytes) & (unit - 1)) == 0;
}

bool Staging::canRunUnstaged(const Call& call) const {
  const CollectiveShape shape = shapeOf(call.collective);
  const size_t unit = reduces(call.collective) ? sizeOf(call.dtype) : word_;
  const bool blocked = shape.blockPerDestination || shape.blockPerSource;
  const bool inPlace = call.input.address == call.output.address;
  if (call.list || (blocked && (inPlace || call.bytes / unit > fallbacks_.traits().maxCount)))
    return false;
  return (!shape.isSource(fallbacks_.rank(), call.root) ||
          isAccessible(call.input, call.bytes, unit)) &&
         (!shape.isDestination(fallbacks_.rank(), call.root) ||
          isAccessible(call.output, call.bytes, unit));
}

void Staging::runUnstaged(const Call& call, bool sparesInput, Waiter& waiter) {
  const bool needsOutput =
      call.collective == CollectiveType::Reduce && fallbacks_.reduceNeedsOutput();
  const bool usesScratch = needsOutput && !sparesInput;
  const size_t unit = reduces(call.collective) ? sizeOf(call.dtype) : word_;
  const size_t most =
      usesScratch ? chunk_ : std::min(fallbacks_.traits().maxCount, SIZE_MAX / unit) * unit;
  for (size_t done = 0; done < call.bytes;) {
    const size_t bytes = std::min(most, call.bytes - done);
    const auto at = [&](Buffer buffer) { return buffer.address ? buffer.address + done : nullptr; };
    std::byte* output = at(call.output);
    if (needsOutput && fallbacks_.rank() != call.root) {
      output = usesScratch ? outputs_[0].data() : at(call.input);
    }
    fallbacks_.start(
        {call.collective, call.dtype, call.op, call.root, at(call.input), output, bytes, false},
        waiter);
    fallbacks_.finish(waiter);
    done += bytes;
  }
}

void Staging::reduceOverInput(const Call& call, Waiter& waiter) {
  std::byte* buffer = inputs_[0].data();
  up_->upload(buffer, 0, call.input, call.bytes);
  up_->finish(waiter);
  fallbacks_.start(
      {call.collective, call.dtype, call.op, call.root, buffer, buffer, call.bytes, false}, waiter);
  fallbacks_.finish(waiter);
  down_->download(call.output, buffer, 0, call.bytes);
  down_->finish(waiter);
}

Staging::Round Staging::roundOf(const Call& call, bool composed, size_t index) const {
  const Range range = Range{0, call.bytes}.piece(index, chunkBytesPerBlock(call.collective));
  const bool native = reduces(call.collective) && !composed;
  const bool discarded = native && call.collective == CollectiveType::Reduce &&
                         fallbacks_.rank() != call.root && !fallbacks_.reduceNeedsOutput();
  std::byte* input = inputs_[index % 2].data();
  std::byte* output = discarded ? nullptr : outputs_[index % 2].data();
  // A broadcast's root downloads nothing and the others upload nothing, so one buffer serves both.
  if (call.collective == CollectiveType::Broadcast) output = input;
  return {range,
          {call.collective, call.dtype, call.op, call.root, input, output,
           native ? range.length : roundUp(range.length, word_), composed}};
}

void Staging::upload(const Call& call, const Round& round) {
  const CollectiveShape shape = shapeOf(call.collective);
  if (!shape.isSource(fallbacks_.rank(), call.root)) return;
  for (size_t block = 0; block < shape.inputBlocks(fallbacks_.size()); ++block) {
    forEachFragment(call, round.range, [&](const Fragment& fragment) {
      up_->upload(round.step.input, block * round.step.bytes + fragment.offsetInRange,
                  fragment.input + block * call.bytes, fragment.bytes);
    });
  }
  up_->flush();
}

void Staging::download(const Call& call, const Round& round) {
  const CollectiveShape shape = shapeOf(call.collective);
  const bool hasItAlready =
      call.collective == CollectiveType::Broadcast && fallbacks_.rank() == call.root;
  if (hasItAlready || !shape.isDestination(fallbacks_.rank(), call.root)) return;
  for (size_t block = 0; block < shape.outputBlocks(fallbacks_.size()); ++block) {
    forEachFragment(call, round.range, [&](const Fragment& fragment) {
      down_->download(fragment.output + block * call.bytes, round.step.output,
                      block * round.step.bytes + fragment.offsetInRange, fragment.bytes);
    });
  }
  down_->flush();
}

// This is a pipeline. In each stage one chunk is uploaded, the one before it is in the collective,
// and the one before that is downloaded.
void Staging::runStaged(const Call& call, bool composed, Waiter& waiter) {
  const size_t rounds = divideUp(call.bytes, chunkBytesPerBlock(call.collective));
  for (size_t stage = 0; stage < rounds + 2; ++stage) {
    if (stage >= 2) download(call, roundOf(call, composed, stage - 2));
    if (stage >= 1 && stage <= rounds)
      fallbacks_.start(roundOf(call, composed, stage - 1).step, waiter);
    if (stage < rounds) upload(call, roundOf(call, composed, stage));
    down_->finish(waiter);
    up_->finish(waiter);
    fallbacks_.finish(waiter);
  }
}

void Staging::transfer(const Call* send, const Call* receive, Waiter& waiter) {
  const Range sent{0, send ? send->bytes : 0};
  const Range received{0, receive ? receive->bytes : 0};
  for (size_t index = 0; index * chunk_ < std::max(sent.length, received.length); ++index) {
    const Range out = sent.piece(index, chunk_);
    const Range in = received.piece(index, chunk_);
    std::vector<P2pRequest> requests;
    if (send && out.length > 0) {
      const Buffer from = send->input + out.offset;
      const bool accessible = isAccessible(from, out.length, word_);
      if (!accessible) up_->upload(inputs_[0].data(), 0, from, out.length);
      up_->finish(waiter);
      requests.push_back({true, send->root, accessible ? from.address : inputs_[0].data(),
                          divideUp(out.length, word_)});
    }
    Buffer to;
    bool staged = false;
    if (receive && in.length > 0) {
      to = receive->output + in.offset;
      staged = !isAccessible(to, in.length, word_);
      requests.push_back({false, receive->root, staged ? outputs_[0].data() : to.address,
                          divideUp(in.length, word_)});
    }
    fallbacks_.start(requests);
    fallbacks_.finish(waiter);
    if (staged) down_->download(to, outputs_[0].data(), 0, in.length);
    down_->finish(waiter);
  }
}

void Staging::copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) {
  for (size_t done = 0; done < bytes; done += chunk_) {
    const size_t length = std::min(chunk_, bytes - done);
    up_->upload(inputs_[0].data(), 0, from + done, length);
    up_->finish(waiter);
    down_->download(to + done, inputs_[0].data(), 0, length);
    down_->finish(waiter);
  }
}

}  // namespace collectives
