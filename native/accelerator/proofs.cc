#include "accelerator/proofs.h"

#include <algorithm>
#include <string>

#include "accelerator/known_answers.h"
#include "control/wire.h"

namespace collectives {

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
    Call proof;
    proof.operation = call.operation;
    proof.op = call.op;
    proof.root = call.root;
    proof.dtype = dtype;
    verdict = worstOfAll(attempt(proof, waiter), waiter);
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
  input_.clear();
  for (size_t copies = pattern.inputBlocks(group_.size()); copies > 0; --copies) {
    input_.insert(input_.end(), block.begin(), block.end());
  }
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
