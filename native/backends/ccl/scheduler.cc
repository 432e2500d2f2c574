#include "backends/ccl/scheduler.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "comm/consistency_check.h"
#include "kernels/reduce.h"
#include "util/env_param.h"

namespace collectives {
namespace {

constexpr size_t kMaxTaken = 4 * RunCheck::kMaxCalls;

bool movesData(const Call& call) { return call.bytes > 0 && !call.refusal; }

Call refusedFor(const Call& call, const Error& reason) {
  Call refused;
  refused.collective = call.issuedAs.value_or(call.collective);
  refused.refusal = reason.message;
  return refused;
}

std::string_view inputOf(const Call& call, const Group& group) {
  const CollectiveShape shape = shapeOf(call.collective);
  if (!shape.isSource(group.rank(), call.root)) return {};
  return {reinterpret_cast<const char*>(call.input.address),
          call.bytes * shape.inputBlocks(group.size())};
}

}  // namespace

Scheduler::Scheduler(const Parts& parts, bool check)
    : parts_(parts),
      checks_(check),
      check_(parts.group, parts.rounds),
      inlines_(check && check_.carriesData() &&
               envParam("COLLECTIVES_INTERNAL_NO_INLINE", 0) == 0) {}

uint8_t Scheduler::run(const Call& call, Waiter& waiter) {
  if (calls_.empty()) calls_.push_back({{std::shared_ptr<void>(), &call}});
  // A step of another call has more steps behind it. What follows a refused call may depend on it.
  looksAhead_ = parts_.queue != nullptr && !call.issuedAs && !call.refusal;
  try {
    while (!isHeadFinished()) {
      if (!step(waiter)) await(waiter);
    }
  } catch (const Recoverable&) {
    calls_.clear();  // Nothing was admitted after it, so the rest will be taken again.
    throw;
  }
  const uint8_t placement = calls_.front().placement;
  calls_.pop_front();
  --admitted_;
  releaseIfIdle();
  if (call.issuedAs == CollectiveType::Split) parts_.launchOrder.onSplit();
  return placement;
}

bool Scheduler::runOnCaller(const Call& call, Waiter& waiter) {
  if (!isInline(call, Placement::kOnHost)) return false;
  calls_.push_back({{std::shared_ptr<void>(), &call}});
  looksAhead_ = false;
  // The mesh's thread brings some of the peers' offers, and may need this core to do so.
  Futex unused;
  const auto hasEnded = [this] { return check_.poll(); };
  if (!offer(waiter) ||
      !waiter.forPeers([&] { return waiter.waitForMemory(unused, hasEnded, true); }) ||
      check_.agreed() == 0 || (check_.flagsOf(0) & Placement::kInline) == 0) {
    return false;
  }
  run(call, waiter);
  return true;
}

bool Scheduler::isHeadFinished() const {
  return admitted_ > 0 && parts_.pipeline.finished() >= calls_.front().endOfWork;
}

// Does one thing that needs no waiting for news, or returns false if there is none.
bool Scheduler::step(Waiter& waiter) {
  waiter.throwIfFailed();
  if (round_ == Round::Open && check_.poll()) {
    round_ = Round::Ended;
    // A rank that passed never sees the round's flags, so the others must not act on them either.
    check_.reached() > 0 ? parts_.launchOrder.onRound(check_.flags())
                         : parts_.launchOrder.onPassedRound();
  }
  if (round_ == Round::Ended) {
    releaseIfIdle();
    if (!parts_.launchOrder.isExpiring()) {
      admitRound(waiter);
      return true;
    }
  }
  if (parts_.pipeline.advance(waiter)) return true;
  if (admitted_ == 0 && (mismatched_ || untested_)) {
    runAlone(waiter);
    return true;
  }
  return mayOffer() && offer(waiter);
}

void Scheduler::await(Waiter& waiter) {
  const bool wantsCalls = looksAhead_ && mayOffer();
  const auto hasNews = [&] {
    return (round_ == Round::Open && check_.poll()) ||
           (wantsCalls && parts_.queue->submitted() != seenSubmitted_);
  };
  releaseIfIdle();
  if (!parts_.pipeline.isIdle()) return parts_.pipeline.await(hasNews, waiter);
  waiter.forPeers([&] { parts_.rounds.await(hasNews, waiter); });
}

bool Scheduler::mayOffer() const { return round_ == Round::None && !mismatched_ && !untested_; }

void Scheduler::takeQueued() {
  if (!looksAhead_) return;
  seenSubmitted_ = parts_.queue->submitted();
  const size_t wanted = std::min(kMaxTaken, admitted_ + RunCheck::kMaxCalls);
  if (calls_.size() >= wanted) return;
  for (auto& call : parts_.queue->peek(calls_.size(), wanted - calls_.size()))
    calls_.push_back({std::move(call)});
}

// Opens a round for the calls that are not admitted yet. Returns false if none of them is ready.
bool Scheduler::offer(Waiter& waiter) {
  takeQueued();
  if (admitted_ == calls_.size()) return false;
  // With the check off, only some calls need a round, and only they are compared.
  const auto needsRound = [&](const Call& call) {
    return checks_ || call.collective == CollectiveType::Barrier ||
           parts_.planner.needsAgreement(call);
  };
  if (parts_.launchOrder.hasPriority() && !needsRound(*calls_[admitted_].call))
    return offerWithoutRound(waiter);

  for (size_t index = admitted_; index < calls_.size(); ++index) {
    const Call& call = *calls_[index].call;
    const std::optional<uint8_t> placement = prepare(index);
    if (shortage_) check_.add(signatureOf(refusedFor(call, *shortage_)), 0, {});
    if (!placement) break;
    const bool bringsData = isInline(call, *placement);
    // Its input is read now, and its output is written as soon as the round ends.
    if (bringsData && dependsOnEarlier(index)) break;
    check_.add(needsRound(call) ? signatureOf(call) : Signature{},
               *placement | (bringsData ? Placement::kInline : 0U),
               bringsData ? inputOf(call, parts_.group) : std::string_view());
  }
  if (check_.offered() == 0) return false;
  if (parts_.device != nullptr) parts_.device->deferred().raise();
  check_.start(parts_.launchOrder.flagsForRound());
  round_ = Round::Open;
  return true;
}

bool Scheduler::offerWithoutRound(Waiter& waiter) {
  const size_t before = admitted_;
  while (admitted_ < calls_.size() && !untested_) {
    const Call& call = *calls_[admitted_].call;
    if (call.collective == CollectiveType::Barrier || parts_.planner.needsAgreement(call)) break;
    const std::optional<uint8_t> placement = prepare(admitted_);
    if (!placement) break;
    if (parts_.device != nullptr) parts_.device->deferred().raise();
    admit(*placement, waiter);
  }
  if (!parts_.pipeline.isIdle()) parts_.launchOrder.acquire(waiter);
  return admitted_ > before || untested_;
}

// Reserves the staging buffers, and returns the call's placement, or nothing if it must wait. This
// comes before the check, so that a shortage of memory can be sent to the peers as a refusal, and
// fail just this call.
std::optional<uint8_t> Scheduler::prepare(size_t index) {
  const TakenCall& taken = calls_[index];
  const Call& call = *taken.call;
  if (!movesData(call)) return 0;
  const uint8_t placement = parts_.planner.placementOf(call);
  if ((placement & Placement::kHasRoom) != 0) return placement;
  const size_t bytes = taken.needsRoom ? call.bytes : parts_.planner.stagedBytes(call, placement);
  if (parts_.staging.hasRoom(call.collective, bytes)) return placement;
  if (index > 0) return std::nullopt;  // The buffers may be in use.
  try {
    parts_.staging.reserve(call.collective, bytes);
    return parts_.planner.placementOf(call);
  } catch (...) {
    Error error = currentError();
    if (error.code != ErrorCode::OutOfMemory || !checks_) throw;
    shortage_ = std::move(error);
    return std::nullopt;
  }
}

bool Scheduler::isInline(const Call& call, uint8_t placement) const {
  const size_t blocks = shapeOf(call.collective).inputBlocks(parts_.group.size());
  return inlines_ && movesData(call) && !call.list && !call.pieces &&
         (placement & Placement::kOnHost) != 0 && call.bytes * blocks <= RunCheck::kMaxDataBytes;
}

bool Scheduler::dependsOnEarlier(size_t index) {
  const auto footprintAt = [&](size_t position) -> const Footprint& {
    TakenCall& taken = calls_[position];
    return taken.footprint ? *taken.footprint
                           : taken.footprint.emplace(*taken.call, parts_.group.size());
  };
  for (size_t earlier = 0; earlier < index; ++earlier) {
    if (footprintAt(index).conflictsWith(footprintAt(earlier))) return true;
  }
  return false;
}

void Scheduler::admitRound(Waiter& waiter) {
  round_ = Round::None;
  const size_t agreed = check_.agreed();
  const bool differ = agreed < check_.reached();
  if (check_.reached() == 0) {
    shortage_.reset();
  } else if (shortage_) {
    mismatched_ = agreed == 0;  // Otherwise every rank has refused the call.
    if (mismatched_) return;
    releaseIfIdle();
    throw Recoverable(*std::exchange(shortage_, std::nullopt));
  }

  const uint64_t addedBefore = parts_.pipeline.added();
  size_t position = 0;
  for (; position < agreed; ++position) {
    if ((check_.flagsOf(position) & Placement::kInline) != 0)
      runInline(*calls_[admitted_].call, position, waiter);
    if (!admit(check_.flagsOf(position), waiter)) break;
  }
  mismatched_ = differ && position == agreed;
  if (parts_.pipeline.added() > addedBefore) parts_.launchOrder.acquire(waiter);
}

// Adds the next call's work to the pipeline. Returns false if it must be offered again.
bool Scheduler::admit(uint8_t placement, Waiter& waiter) {
  TakenCall& taken = calls_[admitted_];
  if (movesData(*taken.call) && (placement & Placement::kInline) == 0) {
    Plan plan = parts_.planner.plan(taken.call, placement, waiter);
    // Testing a long reduce stages a whole chunk.
    const bool testNeedsRoom = plan.untested && plan.untested->overInput;
    if (plan.untested && !(testNeedsRoom && plan.lacksRoom)) untested_ = plan.untested;
    taken.needsRoom |= plan.lacksRoom && !untested_;
    if (plan.untested || plan.lacksRoom) return false;
    for (Work& work : plan.work) parts_.pipeline.add(std::move(work));
  }
  taken.placement = placement;
  taken.endOfWork = parts_.pipeline.added();
  ++admitted_;
  return true;
}

void Scheduler::runInline(const Call& call, size_t position, Waiter& waiter) {
  const CollectiveShape shape = shapeOf(call.collective);
  const int rank = parts_.group.rank();
  const bool hasItAlready = call.collective == CollectiveType::Broadcast && rank == call.root;
  if (hasItAlready || !shape.isDestination(rank, call.root)) return;
  sources_.clear();
  for (int source = 0; source < parts_.group.size(); ++source) {
    if (!shape.isSource(source, call.root)) continue;
    sources_.push_back(check_.dataOf(position, source) +
                       (shape.blockPerDestination ? rank * call.bytes : 0));
  }
  const auto lock = waiter.lockArrays();
  if (isScan(call.collective)) {
    return reducePrefixOnHost(call.dtype, call.op, sources_.data(),
                              prefixLength(call.collective, rank), call.output.address,
                              countOf(call.dtype, call.bytes));
  }
  if (reduces(call.collective)) {
    return reduceOnHost(call.dtype, call.op, sources_.data(), sources_.size(), &call.output.address,
                        1, countOf(call.dtype, call.bytes));
  }
  for (size_t block = 0; block < sources_.size(); ++block)
    std::memcpy(call.output.address + block * call.bytes, sources_[block], call.bytes);
}

// Every rank does this for the same call, once all calls before it have finished.
void Scheduler::runAlone(Waiter& waiter) {
  releaseIfIdle();
  if (const auto subject = std::exchange(untested_, std::nullopt)) {
    // The test has a time limit of its own, and with the check off a peer may not have arrived.
    parts_.group.allgather("", waiter);
    parts_.launchOrder.acquire(waiter);
    return parts_.selfCheck.test(*subject, waiter);
  }
  mismatched_ = false;
  const Call& call = *calls_.front().call;
  const std::optional<Error> shortage = std::exchange(shortage_, std::nullopt);
  try {
    throwMismatch(parts_.group, shortage ? refusedFor(call, *shortage) : call, waiter);
  } catch (const Recoverable&) {
    if (shortage) throw Recoverable(*shortage);
    throw;
  }
}

void Scheduler::releaseIfIdle() {
  if (!parts_.pipeline.isIdle()) return;
  if (parts_.launchOrder.isRenewing()) {
    if (round_ != Round::None) return;  // This rank has told its peers that it holds the lock.
    check_.pass();
  }
  parts_.launchOrder.release();
}

}  // namespace collectives
