#include "backends/ccl/self_check.h"

#include <algorithm>
#include <string>
#include <utility>

#include "backends/ccl/known_answers.h"
#include "transport/wire.h"

namespace collectives {
namespace {

Call withoutArrays(const Call& call) {
  Call bare;
  bare.operation = call.operation;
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

}  // namespace

void Proofs::proveWords(Waiter& waiter) {
  std::vector<std::byte> expected;
  for (int rank = 0; rank < group_.size(); ++rank) {
    const std::vector<std::byte> words = fragileWords(rank);
    expected.insert(expected.end(), words.begin(), words.end());
  }
  input_ = fragileWords(group_.rank());
  output_.assign(expected.size(), std::byte{});
  Call call;
  call.operation = Operation::Allgather;
  call.bytes = input_.size();
  staging_.reserve(call.operation, call.bytes);
  run(call, waiter);
  if (output_ != expected) {
    throw Error(ErrorCode::Backend,
                std::string("The library's allgather changed the bits of ") +
                    nameOf(fabric_.traits().word) +
                    " words, so no data can be moved safely. Try another version of it");
  }
  worstOfAll(Route::Native, waiter);  // so that joining succeeds on all ranks or none
}

Proofs::Route Proofs::routeFor(const Call& call, Waiter& waiter) {
  const DType dtype = call.dtype;
  std::atomic<Route>& route = routes_[indexOf(call.operation, dtype, call.op)];
  if (const Route known = route.load(std::memory_order_relaxed); known != Route::Untried)
    return known;
  Route verdict = Route::Composed;
  if (fabric_.offers(call.operation, dtype, call.op)) {
    verdict = worstOfAll(attempt(withoutArrays(call), waiter), waiter);
  }
  route.store(verdict, std::memory_order_relaxed);
  if (verdict == Route::Distrusted) {
    waiter.warn(std::string("The library's ") + nameOf(call.operation) + " of " + nameOf(dtype) +
                " with op " + nameOf(call.op) +
                " gave a wrong answer in a test, so it is composed instead. "
                "Results are right, but slower");
  }
  return verdict;
}

bool Proofs::reduceSparesInput(const Call& call, Waiter& waiter) {
  if (!fabric_.reduceNeedsOutput() || !fabric_.hasReduce()) return false;
  Route& route = routesOverInput_[static_cast<size_t>(call.dtype)][static_cast<size_t>(call.op)];
  if (route == Route::Untried) {
    route = worstOfAll(attemptOverInput(withoutArrays(call), waiter), waiter);
  }
  return route == Route::Native;
}

Proofs::Route Proofs::verdictOn(DType dtype, Op op) const {
  Route worst = Route::Untried;
  for (const Operation operation :
       {Operation::Allreduce, Operation::Reduce, Operation::ReduceScatter}) {
    const Route route = routes_[indexOf(operation, dtype, op)].load(std::memory_order_relaxed);
    // That a library lacks one operation says nothing of the pair.
    if (worst == Route::Untried || route == Route::Distrusted) worst = route;
  }
  return worst;
}

Proofs::Route Proofs::attempt(Call call, Waiter& waiter) {
  const Pattern pattern = patternOf(call.operation);
  const std::vector<std::byte> block =
      knownInput(call.dtype, call.op, group_.rank(), group_.size());
  input_ = repeated(block, block.size() * pattern.inputBlocks(group_.size()));
  output_.assign(block.size(), std::byte{});
  call.bytes = block.size();
  try {
    run(call, waiter);
  } catch (const Refusal&) {
    if (!staging_.drain()) throw;
    return Route::Composed;
  }
  const bool right = !pattern.takes(group_.rank(), call.root) ||
                     output_ == knownAnswer(call.dtype, call.op, group_.size());
  if (right) return Route::Native;
  // A library may multiply by a rounded 1 / size, which is not our average but is no fault either.
  const bool mayRound = call.op == Op::Avg && (group_.size() & (group_.size() - 1)) != 0;
  return mayRound ? Route::Composed : Route::Distrusted;
}

// On a whole chunk, since libraries choose their algorithm by size.
Proofs::Route Proofs::attemptOverInput(Call call, Waiter& waiter) {
  call.bytes = staging_.spanOf(call.operation);
  input_ = repeated(knownInput(call.dtype, call.op, group_.rank(), group_.size()), call.bytes);
  output_.assign(call.bytes, std::byte{});
  call.input = {input_.data(), false};
  call.output = {output_.data(), false};
  staging_.reduceOverInput(call, waiter);
  const std::vector<std::byte> given = std::exchange(input_, {});
  const std::vector<std::byte> left = std::exchange(output_, {});
  const bool right =
      group_.rank() == call.root
          ? left == repeated(knownAnswer(call.dtype, call.op, group_.size()), call.bytes)
          : left == given;
  return right ? Route::Native : Route::Distrusted;
}

void Proofs::run(Call& call, Waiter& waiter) {
  call.input = {input_.data(), false};
  call.output = {output_.data(), false};
  staging_.runInChunks(call, false, waiter);
}

Proofs::Route Proofs::worstOfAll(Route own, Waiter& waiter) {
  for (const std::string& verdict : group_.exchange(Writer().put(own).take(), waiter)) {
    own = std::max(own, Reader(verdict).get<Route>());
  }
  return own;
}

}  // namespace collectives
