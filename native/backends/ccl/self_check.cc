#include "backends/ccl/self_check.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "backends/known_answers.h"
#include "transport/wire.h"
#include "util/log.h"

namespace collectives {
namespace {

// The number of elements in a check. It is odd, and long enough to reach a library's vector code,
// where some have been wrong.
constexpr size_t kSelfCheckCount = 259;

// How long a rank whose library has refused a call waits to hear that the others' have too. It
// cannot wait for ever, since a library that took the call may block until all ranks have made it.
constexpr Duration kRefusalLimit = 2s;

std::vector<std::byte> repeated(const std::vector<std::byte>& block, size_t bytes) {
  std::vector<std::byte> all(bytes);
  for (size_t done = 0; done < bytes; done += block.size()) {
    std::copy_n(block.data(), std::min(block.size(), bytes - done), all.data() + done);
  }
  return all;
}

// Returns words that arithmetic would change: signalling NaNs, subnormals and minus zero.
std::vector<std::byte> fragileWords(int rank) {
  const std::array<uint32_t, 6> words{0x7f800001U, 0xffa00000U, 0x00000001U,
                                      0x80000000U, 0xffffffffU, static_cast<uint32_t>(rank)};
  const auto* bytes = reinterpret_cast<const std::byte*>(words.data());
  return {bytes, bytes + sizeof words};
}

KnownReduction knownReduction(const Call& call, const Group& group) {
  return {call.dtype, call.op, group.size(), kSelfCheckCount};
}

void logRoute(const SelfCheck::Subject& subject, const char* route) {
  debugLog(std::string("route of ") + nameOf(subject.collective) +
           (subject.overInput ? " over its input" : "") + ", " + nameOf(subject.dtype) + ", op " +
           nameOf(subject.op) + ": " + route);
}

}  // namespace

void SelfCheck::checkDataMovement(Waiter& waiter) {
  std::vector<std::byte> expected;
  for (int rank = 0; rank < group_.size(); ++rank) {
    const std::vector<std::byte> words = fragileWords(rank);
    expected.insert(expected.end(), words.begin(), words.end());
  }
  input_ = fragileWords(group_.rank());
  output_.assign(expected.size(), std::byte{});
  Call call;
  call.collective = CollectiveType::Allgather;
  call.bytes = input_.size();
  staging_.reserve(CollectiveType::ReduceScatter, kSelfCheckCount * sizeof(uint64_t));
  add(call, Work::Access::Staged);
  pipeline_.drain(waiter);
  if (output_ != expected) {
    throw Error(ErrorCode::Backend,
                std::string("The library's allgather changed the bits of ") +
                    nameOf(fallbacks_.traits().word) +
                    " words, so no data can be moved safely. Try another version of it");
  }
  worstOfAll(Route::Native, waiter);  // so that joining succeeds on all ranks or none
}

std::atomic<SelfCheck::Route>& SelfCheck::entryOf(const Subject& subject) {
  const auto [collective, dtype, op, root, overInput] = subject;
  return overInput ? routesOverInput_[indexOf(CollectiveType{}, dtype, op)]
                   : routes_[indexOf(collective, dtype, op)];
}

SelfCheck::Route SelfCheck::routeOf(const Subject& subject) {
  std::atomic<Route>& route = entryOf(subject);
  if (const Route known = route.load(std::memory_order_relaxed); known != Route::Untried)
    return known;
  const bool isThere = subject.overInput
                           ? fallbacks_.hasReduce()
                           : fallbacks_.supports(subject.collective, subject.dtype, subject.op);
  if (isThere) return Route::Untried;
  logRoute(subject, "composed, since the library lacks it");
  return route = Route::Composed;
}

void SelfCheck::test(const Subject& subject, Waiter& waiter) {
  Call call;
  call.collective = subject.collective;
  call.dtype = subject.dtype;
  call.op = subject.op;
  call.root = subject.root;
  const Route own = subject.overInput ? attemptOverInput(call, waiter) : attempt(call, waiter);
  const Route verdict = entryOf(subject) = worstOfAll(own, waiter);
  logRoute(subject, verdict == Route::Native ? "native"
                    : verdict == Route::Composed
                        ? "composed, since the library refused it or rounds otherwise"
                        : "composed, since the library's answer was wrong");
  if (verdict != Route::Distrusted || subject.overInput) return;
  waiter.warn(std::string("The library's ") + nameOf(call.collective) + " of " +
              nameOf(call.dtype) + " with op " + nameOf(call.op) +
              " gave a wrong answer in a test, so it is composed instead. "
              "Results are right, but slower");
}

SelfCheck::Route SelfCheck::worstRoute(DType dtype, ReduceOp op) const {
  Route worst = Route::Untried;
  for (const CollectiveType collective :
       {CollectiveType::Allreduce, CollectiveType::Reduce, CollectiveType::ReduceScatter}) {
    const Route route = routes_[indexOf(collective, dtype, op)].load(std::memory_order_relaxed);
    // A library that lacks one collective may still reduce the pair natively in the others.
    if (worst == Route::Untried || route == Route::Distrusted) worst = route;
  }
  return worst;
}

SelfCheck::Route SelfCheck::attempt(Call call, Waiter& waiter) {
  const CollectiveShape shape = shapeOf(call.collective);
  const std::vector<std::byte> block = knownReduction(call, group_).input(group_.rank());
  input_ = repeated(block, block.size() * shape.inputBlocks(group_.size()));
  output_.assign(block.size(), std::byte{});
  call.bytes = block.size();
  add(call, Work::Access::Staged);
  if (!runUnlessRefused(waiter)) return Route::Composed;
  const bool right = !shape.isDestination(group_.rank(), call.root) ||
                     output_ == knownReduction(call, group_).answer();
  if (right) return Route::Native;
  // A library may multiply by a rounded 1 / size, which is not our average but is no fault either.
  return toleranceOf(call.op, group_.size()) > 0 ? Route::Composed : Route::Distrusted;
}

// This uses a whole chunk, since libraries choose their algorithm by size.
SelfCheck::Route SelfCheck::attemptOverInput(Call call, Waiter& waiter) {
  call.bytes = staging_.chunkBytesPerBlock(call.collective);
  input_ = repeated(knownReduction(call, group_).input(group_.rank()), call.bytes);
  output_.assign(call.bytes, std::byte{});
  add(call, Work::Access::StagedInPlace);
  pipeline_.drain(waiter);
  const std::vector<std::byte> given = std::exchange(input_, {});
  const std::vector<std::byte> left = std::exchange(output_, {});
  const bool right = group_.rank() == call.root
                         ? left == repeated(knownReduction(call, group_).answer(), call.bytes)
                         : left == given;
  return right ? Route::Native : Route::Distrusted;
}

void SelfCheck::add(Call call, Work::Access access) {
  call.input = {input_.data(), false};
  call.output = {output_.data(), false};
  pipeline_.add({std::make_shared<Call>(std::move(call)), access});
}

// No status reliably means "not supported". So an error in queuing is a refusal if every rank gets
// one, and otherwise a failure.
bool SelfCheck::runUnlessRefused(Waiter& waiter) {
  std::optional<Unsupported> refusal;
  try {
    pipeline_.launch(waiter);
  } catch (const Unsupported& error) {
    refusal = error;
  }
  group_.sendToAll({Message::Kind::Enqueued, refusal ? "" : "enqueued", {}});
  if (!refusal) {
    pipeline_.drain(waiter);
    for (const int peer : group_.peers()) group_.receive(peer, Message::Kind::Enqueued, waiter);
    return true;
  }
  const Instant deadline = Clock::now() + kRefusalLimit;
  for (const int peer : group_.peers()) {
    std::optional<Message> answer;
    const auto hasAnswered = [&] {
      return answer || (answer = group_.take(peer, Message::Kind::Enqueued));
    };
    waiter.poll([&] { return hasAnswered() || Clock::now() >= deadline; }, 0s);
    if (!answer || !answer->bytes.empty()) throw Error(*refusal);
  }
  pipeline_.clear();
  return false;
}

SelfCheck::Route SelfCheck::worstOfAll(Route own, Waiter& waiter) {
  for (const std::string& verdict : group_.allgather(Writer().put(own).take(), waiter)) {
    own = std::max(own, Reader(verdict).get<Route>());
  }
  return own;
}

}  // namespace collectives
