#include "comm/communicator.h"

#include <utility>

#include "comm/peer_failure.h"
#include "runtime/exit.h"

namespace collectives {
namespace {

// A library often notices a dead peer before we do, but cannot say who it was.
constexpr Duration kDeathNoticeLag = 50ms;

Executor::Thread threadFor(const Backend& backend) {
  return backend.threading() == Backend::Threading::SharedThread ? Executor::Thread::Shared
                                                                 : Executor::Thread::Own;
}

}  // namespace

std::shared_ptr<Communicator> Communicator::create(std::unique_ptr<Group> group,
                                                   std::unique_ptr<Backend> backend) {
  auto communicator = std::make_shared<Communicator>(std::move(group), std::move(backend));
  communicator->group_->observe(*communicator);
  communicator->start();
  return communicator;
}

Communicator::Communicator(std::unique_ptr<Group> group, std::unique_ptr<Backend> backend)
    : WorkQueue(threadFor(*backend), backend->threading() != Backend::Threading::Caller),
      group_(std::move(group)),
      backend_(std::move(backend)),
      runsOnCaller_(backend_->threading() == Backend::Threading::Caller),
      counters_(group_->size()),
      diagnosis_(*group_, counters_) {}

void Communicator::abort(const std::string& reason) {
  const int rank = group_->rank();
  fail({ErrorCode::Aborted,
        "Aborted by " + describeRanks({rank}) + (reason.empty() ? "" : ": " + reason),
        {rank}});
}

void Communicator::wake() {
  WorkQueue::wake();
  backend_->wake();
}

void Communicator::checkIn(Waiter& waiter) {
  diagnosis_.setCalls(running_, previous_);
  // With the fence in departed(): we see the departure, or it sees that this call has begun.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (group_->anyoneDeparted()) onDeparture();
  waiter.throwIfFailed();
}

void Communicator::holdBack(Waiter& waiter) {
  checkIn(waiter);
  waiter.await([] { return false; });
}

void Communicator::onMessage(Message::Kind kind) {
  if (kind == Message::Kind::ProgressQuery) return diagnosis_.answerQueries();
  wake();
}

void Communicator::onDeparture() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto failure = failureFromDepartures(*group_, counters_);
  if (!failure) return;
  failure->sparesRunningCall ? failAfterGrace(failure->error) : fail(failure->error);
}

Error Communicator::explain(Error error, Waiter& waiter) {
  if (error.code == ErrorCode::Backend && group_->size() > 1) {
    const Instant deadline = Clock::now() + kDeathNoticeLag;
    waiter.poll([&] { return Clock::now() >= deadline; }, 0s);
  }
  // An invalid group is nobody's fault.
  if (error.ranks.empty() && error.code != ErrorCode::InvalidArgument) {
    error.ranks = {group_->rank()};
    error.message = "On " + describeRanks(error.ranks) + ": " + error.message;
  }
  return error;
}

void Communicator::announce(const Error& error) {
  const bool orderly = error.code == ErrorCode::Closed || error.code == ErrorCode::InvalidArgument;
  if (!orderly || !idle()) markExitUnclean();
  sendShutdownNotice(*group_, counters_, error);
}

bool Communicator::tearDown() noexcept {
  group_->leave();
  return backend_->close();
}

std::optional<Diagnosis> Communicator::diagnose(bool isFinal) {
  std::optional<Diagnosis> diagnosis = diagnosis_.diagnose(isFinal);
  // A departure that has cut the inquiry short is the better explanation, so it must come first.
  if (diagnosis) onDeparture();
  if (diagnosis && stalled_) {
    diagnosis->ranks = {group_->rank()};
    diagnosis->reason = describeRanks(diagnosis->ranks) + " never reached it (it was stalled)";
  }
  return diagnosis;
}

}  // namespace collectives
