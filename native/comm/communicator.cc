#include "comm/communicator.h"

#include <utility>

#include "comm/peer_failure.h"
#include "runtime/exit.h"

namespace collectives {
namespace {

// A library often notices a dead peer before we do, but cannot say who it was.
constexpr Duration kDeathNoticeLag = 50ms;

Strand::Thread threadFor(const Backend& backend) {
  return backend.runs() == Backend::Runs::OnSharedThread ? Strand::Thread::Shared
                                                         : Strand::Thread::Own;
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
    : Queue(threadFor(*backend), backend->runs() != Backend::Runs::OnCaller),
      group_(std::move(group)),
      backend_(std::move(backend)),
      runsOnCaller_(backend_->runs() == Backend::Runs::OnCaller),
      ledger_(group_->size()),
      rollCall_(*group_, ledger_) {}

void Communicator::abort(const std::string& reason) {
  const int rank = group_->rank();
  fail({ErrorCode::Aborted,
        "Aborted by " + describeRanks({rank}) + (reason.empty() ? "" : ": " + reason),
        {rank}});
}

void Communicator::wake() {
  Queue::wake();
  backend_->wake();
}

void Communicator::checkIn(Waiter& waiter) {
  rollCall_.post(running_, previous_);
  // With the fence in departed(): we see the departure, or it sees that this call has begun.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (group_->anyoneGone()) departed();
  waiter.check();
}

void Communicator::holdBack(Waiter& waiter) {
  checkIn(waiter);
  waiter.await([] { return false; });
}

void Communicator::heard(Letter::Kind kind) {
  if (kind == Letter::Kind::RollCall) return rollCall_.answer();
  wake();
}

void Communicator::departed() {
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const auto consequence = consequenceOfDepartures(*group_, ledger_);
  if (!consequence) return;
  consequence->sparesRunningCall ? failSoon(consequence->error) : fail(consequence->error);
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
  if (!orderly || !idle()) spoilCleanExit();
  sayFarewell(*group_, ledger_, error);
}

bool Communicator::tearDown() noexcept {
  group_->leave();
  return backend_->close();
}

std::optional<Delay> Communicator::findings(bool lastTime) {
  std::optional<Delay> delay = rollCall_.findings(lastTime);
  // A departure that has cut the inquiry short is the better explanation, so it must come first.
  if (delay) departed();
  if (delay && stalled_) {
    delay->ranks = {group_->rank()};
    delay->reason = describeRanks(delay->ranks) + " never reached it (it was stalled)";
  }
  return delay;
}

}  // namespace collectives
