#include "backends/ccl/self_check.h"

#include <algorithm>
#include <string>
#include <utility>

#include "backends/known_answers.h"
#include "transport/wire.h"

namespace collectives {
namespace {

Call withoutArrays(const Call& call) {
  Call bare;
  bare.collective = call.collective;
  bare.op = call.op;
  bare.root = call.root;
  bare.dtype = call.dtype;
  return bare;
}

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
  staging_.reserve(call.collective, call.bytes);
  run(call, waiter);
  if (output_ != expected) {
    throw Error(ErrorCode::Backend,
                std::string("The library's allgather changed the bits of ") +
                    nameOf(fallbacks_.traits().word) +
                    " words, so no data can be moved safely. Try another version of it");
  }
  worstOfAll(Route::Native, waiter);  // so that joining succeeds on all ranks or none
}

SelfCheck::Route SelfCheck::routeFor(const Call& call, Waiter& waiter) {
  const DType dtype = call.dtype;
  std::atomic<Route>& route = routes_[indexOf(call.collective, dtype, call.op)];
  if (const Route known = route.load(std::memory_order_relaxed); known != Route::Untried)
    return known;
  Route verdict = Route::Composed;
  if (fallbacks_.supports(call.collective, dtype, call.op)) {
    verdict = worstOfAll(attempt(withoutArrays(call), waiter), waiter);
  }
  route.store(verdict, std::memory_order_relaxed);
  if (verdict == Route::Distrusted) {
    waiter.warn(std::string("The library's ") + nameOf(call.collective) + " of " + nameOf(dtype) +
                " with op " + nameOf(call.op) +
                " gave a wrong answer in a test, so it is composed instead. "
                "Results are right, but slower");
  }
  return verdict;
}

bool SelfCheck::reduceSparesInput(const Call& call, Waiter& waiter) {
  if (!fallbacks_.reduceNeedsOutput() || !fallbacks_.hasReduce()) return false;
  Route& route = routesOverInput_[static_cast<size_t>(call.dtype)][static_cast<size_t>(call.op)];
  if (route == Route::Untried) {
    route = worstOfAll(attemptOverInput(withoutArrays(call), waiter), waiter);
  }
  return route == Route::Native;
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
  try {
    run(call, waiter);
  } catch (const Unsupported&) {
    if (!staging_.drain()) throw;
    return Route::Composed;
  }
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
  call.input = {input_.data(), false};
  call.output = {output_.data(), false};
  staging_.reduceOverInput(call, waiter);
  const std::vector<std::byte> given = std::exchange(input_, {});
  const std::vector<std::byte> left = std::exchange(output_, {});
  const bool right = group_.rank() == call.root
                         ? left == repeated(knownReduction(call, group_).answer(), call.bytes)
                         : left == given;
  return right ? Route::Native : Route::Distrusted;
}

void SelfCheck::run(Call& call, Waiter& waiter) {
  call.input = {input_.data(), false};
  call.output = {output_.data(), false};
  staging_.runStaged(call, false, waiter);
}

SelfCheck::Route SelfCheck::worstOfAll(Route own, Waiter& waiter) {
  for (const std::string& verdict : group_.allgather(Writer().put(own).take(), waiter)) {
    own = std::max(own, Reader(verdict).get<Route>());
  }
  return own;
}

}  // namespace collectives
