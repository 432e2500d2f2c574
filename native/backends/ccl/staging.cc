#include "backends/ccl/staging.h"

#include <algorithm>

#include "util/sizes.h"

namespace collectives {
namespace {

constexpr size_t kSmallestRoom = 16 * kKiB;
constexpr auto kOnCard = Scratch::Place::Card;

}  // namespace

Staging::Staging(Card& card, Fabric& fabric)
    : fabric_(fabric),
      word_(sizeOf(fabric.traits().word)),
      chunk_(std::min(chunkBytes(), roundDown(fabric.traits().maxCount, kCacheLine))),
      inputs_{{{card, kOnCard}, {card, kOnCard}}},
      outputs_{{{card, kOnCard}, {card, kOnCard}}},
      up_(card, fabric.traits().usesHostMemory),
      down_(card, fabric.traits().usesHostMemory) {}

size_t Staging::spanOf(Operation operation) const {
  const size_t blocks = patternOf(operation).mostBlocks(fabric_.size());
  return std::max(roundDown(chunk_ / blocks, kCacheLine), kCacheLine);
}

void Staging::reserve(Operation operation, size_t bytes) {
  const size_t need =
      std::min(bytes, spanOf(operation)) * patternOf(operation).mostBlocks(fabric_.size());
  if (need <= room_) return;
  size_t grown = kSmallestRoom;
  while (grown < need) grown *= 2;
  const size_t room = fabric_.roomFor(grown);
  room_ = 0;
  for (Scratch& buffer : inputs_) buffer.reserve(room);
  for (Scratch& buffer : outputs_) buffer.reserve(room);
  up_.reserve(room);
  down_.reserve(room);
  fabric_.reserve(room);
  room_ = grown;
}

bool Staging::isReady(Buffer buffer, size_t bytes, size_t unit) const {
  const bool reachable = buffer.onCard || fabric_.traits().usesHostMemory;
  return reachable && ((reinterpret_cast<uintptr_t>(buffer.address) | bytes) & (unit - 1)) == 0;
}

bool Staging::liesReady(const Call& call) const {
  const Pattern pattern = patternOf(call.operation);
  const size_t unit = reduces(call.operation) ? sizeOf(call.dtype) : word_;
  const bool blocked = pattern.perTaker || pattern.perGiver;
  const bool inPlace = call.input.address == call.output.address;
  if (call.list || (blocked && (inPlace || call.bytes / unit > fabric_.traits().maxCount)))
    return false;
  return (!pattern.gives(fabric_.rank(), call.root) || isReady(call.input, call.bytes, unit)) &&
         (!pattern.takes(fabric_.rank(), call.root) || isReady(call.output, call.bytes, unit));
}

void Staging::runInPlace(const Call& call, bool sparesInput, Waiter& waiter) {
  const bool needsOutput = call.operation == Operation::Reduce && fabric_.reduceNeedsOutput();
  const bool borrows = needsOutput && !sparesInput;
  const size_t unit = reduces(call.operation) ? sizeOf(call.dtype) : word_;
  const size_t most =
      borrows ? chunk_ : std::min(fabric_.traits().maxCount, SIZE_MAX / unit) * unit;
  for (size_t done = 0; done < call.bytes;) {
    const size_t bytes = std::min(most, call.bytes - done);
    const auto at = [&](Buffer buffer) { return buffer.address ? buffer.address + done : nullptr; };
    std::byte* output = at(call.output);
    if (needsOutput && fabric_.rank() != call.root) {
      output = borrows ? outputs_[0].data() : at(call.input);
    }
    fabric_.start(
        {call.operation, call.dtype, call.op, call.root, at(call.input), output, bytes, false},
        waiter);
    fabric_.finish(waiter);
    done += bytes;
  }
}

void Staging::reduceOverInput(const Call& call, Waiter& waiter) {
  std::byte* buffer = inputs_[0].data();
  up_.load(buffer, 0, call.input, call.bytes);
  up_.finish(waiter);
  fabric_.start({call.operation, call.dtype, call.op, call.root, buffer, buffer, call.bytes, false},
                waiter);
  fabric_.finish(waiter);
  down_.unload(call.output, buffer, 0, call.bytes);
  down_.finish(waiter);
}

Staging::Round Staging::roundOf(const Call& call, bool composed, size_t index) const {
  const Range range = Range{0, call.bytes}.piece(index, spanOf(call.operation));
  const bool native = reduces(call.operation) && !composed;
  const bool discarded = native && call.operation == Operation::Reduce &&
                         fabric_.rank() != call.root && !fabric_.reduceNeedsOutput();
  std::byte* input = inputs_[index % 2].data();
  std::byte* output = discarded ? nullptr : outputs_[index % 2].data();
  // A broadcast's root downloads nothing and the others upload nothing, so one buffer serves both.
  if (call.operation == Operation::Broadcast) output = input;
  return {range,
          {call.operation, call.dtype, call.op, call.root, input, output,
           native ? range.length : roundUp(range.length, word_), composed}};
}

void Staging::upload(const Call& call, const Round& round) {
  const Pattern pattern = patternOf(call.operation);
  if (!pattern.gives(fabric_.rank(), call.root)) return;
  for (size_t block = 0; block < pattern.inputBlocks(fabric_.size()); ++block) {
    forEachRun(call, round.range, [&](const Run& run) {
      up_.load(round.step.input, block * round.step.bytes + run.skipped,
               run.input + block * call.bytes, run.bytes);
    });
  }
  up_.depart();
}

void Staging::download(const Call& call, const Round& round) {
  const Pattern pattern = patternOf(call.operation);
  const bool hasItAlready = call.operation == Operation::Broadcast && fabric_.rank() == call.root;
  if (hasItAlready || !pattern.takes(fabric_.rank(), call.root)) return;
  for (size_t block = 0; block < pattern.outputBlocks(fabric_.size()); ++block) {
    forEachRun(call, round.range, [&](const Run& run) {
      down_.unload(run.output + block * call.bytes, round.step.output,
                   block * round.step.bytes + run.skipped, run.bytes);
    });
  }
  down_.depart();
}

// At each beat one chunk goes up, the one before is in the collective, and a third comes down.
void Staging::runInChunks(const Call& call, bool composed, Waiter& waiter) {
  const size_t rounds = divideUp(call.bytes, spanOf(call.operation));
  for (size_t beat = 0; beat < rounds + 2; ++beat) {
    if (beat >= 2) download(call, roundOf(call, composed, beat - 2));
    if (beat >= 1 && beat <= rounds) fabric_.start(roundOf(call, composed, beat - 1).step, waiter);
    if (beat < rounds) upload(call, roundOf(call, composed, beat));
    down_.finish(waiter);
    up_.finish(waiter);
    fabric_.finish(waiter);
  }
}

void Staging::transfer(const Call* send, const Call* receive, Waiter& waiter) {
  const Range sent{0, send ? send->bytes : 0};
  const Range received{0, receive ? receive->bytes : 0};
  for (size_t index = 0; index * chunk_ < std::max(sent.length, received.length); ++index) {
    const Range out = sent.piece(index, chunk_);
    const Range in = received.piece(index, chunk_);
    std::vector<Message> messages;
    if (send && out.length > 0) {
      const Buffer from = send->input + out.offset;
      const bool ready = isReady(from, out.length, word_);
      if (!ready) up_.load(inputs_[0].data(), 0, from, out.length);
      up_.finish(waiter);
      messages.push_back({true, send->root, ready ? from.address : inputs_[0].data(),
                          divideUp(out.length, word_)});
    }
    Buffer to;
    bool staged = false;
    if (receive && in.length > 0) {
      to = receive->output + in.offset;
      staged = !isReady(to, in.length, word_);
      messages.push_back({false, receive->root, staged ? outputs_[0].data() : to.address,
                          divideUp(in.length, word_)});
    }
    fabric_.start(messages);
    fabric_.finish(waiter);
    if (staged) down_.unload(to, outputs_[0].data(), 0, in.length);
    down_.finish(waiter);
  }
}

void Staging::copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) {
  for (size_t done = 0; done < bytes; done += chunk_) {
    const size_t length = std::min(chunk_, bytes - done);
    up_.load(inputs_[0].data(), 0, from + done, length);
    up_.finish(waiter);
    down_.unload(to + done, inputs_[0].data(), 0, length);
    down_.finish(waiter);
  }
}

}  // namespace collectives
