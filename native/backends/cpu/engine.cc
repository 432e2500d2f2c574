#include "backends/cpu/engine.h"

#include <utility>

#include "comm/consistency_check.h"

namespace collectives::cpu {
namespace {

// Notice::stamp is twice the call's number, plus this.
constexpr uint64_t kOffered = 1;

}  // namespace

Engine::Engine(Group& group, const Descriptor& file, bool crowded, std::vector<PeerHeap> heaps)
    : group_(group),
      board_(file, group.rank(), group.size(), crowded),
      mover_(group.rank(), group.size()),
      pipeline_(board_, mover_),
      direct_(board_, mover_, std::move(heaps)),
      courier_(board_, mover_, group) {}

bool Engine::run(const Call& call, Waiter& waiter) {
  if (stage_ == Stage::Idle) post(call);
  if (stage_ == Stage::Posted) {
    if (!board_.ringAndWatch([this] { return allPosted(); }, waiter)) return false;
    stage_ = choose(call);
  }
  if (stage_ == Stage::Mismatched) {
    if (waiter.onCaller()) return false;
    stage_ = Stage::Idle;
    explainMismatch(group_, call, waiter);
  }
  if (stage_ == Stage::Direct && !direct_.run(call, waiter)) return false;
  if (stage_ == Stage::Pipelined && !pipeline_.run(call, waiter)) return false;
  stage_ = Stage::Idle;
  return true;
}

void Engine::post(const Call& call) {
  ++number_;
  stage_ = Stage::Posted;
  signature_ = signatureOf(call);
  Notice& notice = board_.own().notices[number_ % 2];
  const size_t bytes = call.bytes * patternOf(call.operation).inputBlocks(board_.size());

  eager_ = nullptr;
  if (bytes <= board_.geometry().eagerBytes) {
    eager_ =
        bytes <= notice.payload.size() ? &board_.payloads(number_) : &board_.eagerShelves(number_);
    if (bytes > 0) mover_.give(call, {0, call.bytes}, (*eager_)[board_.rank()], call.bytes);
  }
  offered_ = !eager_ && direct_.offer(call, notice.payload.data());
  notice.signature = signature_;
  notice.stamp.store(2 * number_ + (offered_ ? kOffered : 0), std::memory_order_release);
  if (!eager_ && !offered_) pipeline_.begin(call);
}

bool Engine::allPosted() const {
  for (const int peer : board_.peers()) {
    if (noticeOf(peer).stamp.load(std::memory_order_acquire) < 2 * number_) return false;
  }
  return true;
}

// An eager call is finished here.
Engine::Stage Engine::choose(const Call& call) {
  bool allOffered = offered_;
  for (const int peer : board_.peers()) {
    const Notice& notice = noticeOf(peer);
    if (!(notice.signature == signature_)) {
      direct_.release();
      pipeline_.cancel();
      return Stage::Mismatched;
    }
    allOffered &= (notice.stamp.load(std::memory_order_relaxed) & kOffered) != 0;
  }
  if (eager_) {
    if (call.bytes > 0) mover_.take(call, {0, call.bytes}, *eager_, call.bytes);
    return Stage::Idle;
  }
  if (allOffered) {
    direct_.begin(call, number_, board_.payloads(number_));
    return Stage::Direct;
  }
  if (offered_) {
    direct_.release();
    pipeline_.begin(call);
    board_.ring();
  }
  return Stage::Pipelined;
}

}  // namespace collectives::cpu
