#include "transport/dissemination.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <utility>

#include "transport/wire.h"

namespace collectives {
namespace {

// With this fan-out, a host of eight ranks needs one stage, and 512 ranks need three.
constexpr int kFanOut = 8;
// A rank is at most two rounds ahead of another: one that it has left, and one that it has started.
constexpr size_t kRoundsKept = 4;
// This is less than the time for which Waiter::await spins, so a rank asks before it sleeps.
constexpr Duration kAskForWakeupAfter = 50us;

int strideOf(int stage) { return stage == 0 ? 1 : kFanOut * strideOf(stage - 1); }

int stagesFor(int ranks) {
  int stages = 0;
  while (strideOf(stages) < ranks) ++stages;
  return stages;
}

// Returns how many ranks each sends to in a stage. The nth is n strides ahead of it.
int peersIn(int stage, int ranks) { return std::min(kFanOut - 1, (ranks - 1) / strideOf(stage)); }

}  // namespace

struct alignas(kCacheLine) Dissemination::Slot {
  std::atomic<uint64_t> round;  // written last
  uint64_t length;
  char bytes[kMaxBytes];
};

// A rank's shared memory. Its slots follow, kRoundsKept for each stage.
struct alignas(kCacheLine) Dissemination::Region {
  std::atomic<bool> wantsWakeup;
};

Dissemination::Dissemination(Group& group, Waiter& waiter)
    : group_(group),
      stages_(stagesFor(group.size())),
      memory_(
          HostMemory::open(group, sizeof(Region) + stages_ * kRoundsKept * sizeof(Slot), waiter)) {}

Dissemination::Slot& Dissemination::slotOf(int rank, int stage) const {
  auto* slots = reinterpret_cast<Slot*>(memory_.regions[rank] + sizeof(Region));
  return slots[stage * kRoundsKept + round_ % kRoundsKept];
}

void Dissemination::start(std::string state) {
  ++round_;
  stage_ = received_ = 0;
  state_ = std::move(state);
  if (stages_ > 0) send(0);
}

void Dissemination::startAndLeave(std::string state) {
  start(std::move(state));
  while (++stage_ < stages_) send(stage_);
}

bool Dissemination::poll(Merge merge) {
  while (stage_ < stages_) {
    for (; received_ < peersIn(stage_, group_.size()); ++received_) {
      if (!receive(nextSender(), merge)) return false;
    }
    received_ = 0;
    if (++stage_ < stages_) send(stage_);
  }
  return true;
}

int Dissemination::nextSender() const {
  const int distance = (received_ + 1) * strideOf(stage_);
  return (group_.rank() + group_.size() - distance) % group_.size();
}

void Dissemination::send(int stage) {
  if (memory_.mapping) {
    Slot& slot = slotOf(group_.rank(), stage);
    slot.length = state_.copy(slot.bytes, kMaxBytes);
    slot.round.store(round_, std::memory_order_release);
    // This pairs with the fence in `await`: either we see the request, or the peer sees the slot.
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  for (int nth = 1; nth <= peersIn(stage, group_.size()); ++nth) {
    const int to = (group_.rank() + nth * strideOf(stage)) % group_.size();
    auto* region = reinterpret_cast<Region*>(memory_.regions[to]);
    if (region == nullptr) {
      group_.send(to, {Message::Kind::Round, Writer().put(round_).take() + state_, {}});
    } else if (region->wantsWakeup.load(std::memory_order_relaxed) &&
               region->wantsWakeup.exchange(false)) {
      // The peer's executor sleeps on a futex that only its own process can reach.
      group_.send(to, {Message::Kind::Wakeup, "", {}});
    }
  }
}

bool Dissemination::receive(int from, Merge merge) {
  if (memory_.regions[from] != nullptr) {
    const Slot& slot = slotOf(from, stage_);
    if (slot.round.load(std::memory_order_acquire) != round_) return false;
    merge(state_, from, {slot.bytes, slot.length});
    return true;
  }
  while (const auto message = group_.takeRound(from)) {
    if (Reader(message->bytes).get<uint64_t>() != round_) continue;  // one that this rank left
    merge(state_, from, std::string_view(message->bytes).substr(sizeof round_));
    return true;
  }
  return false;
}

void Dissemination::await(FunctionRef<bool()> ready, Waiter& waiter) {
  auto* region = reinterpret_cast<Region*>(memory_.regions[group_.rank()]);
  const std::shared_ptr<Mesh> mesh = group_.mesh();
  std::map<int, Mesh::WakeupRequest> wakeups;  // by the rank in the group
  const Instant askAt = Clock::now() + kAskForWakeupAfter;
  waiter.await([&] {
    if (Clock::now() < askAt) return ready();
    if (region != nullptr) region->wantsWakeup.store(true, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (ready()) return true;
    if (mesh && stage_ < stages_) {
      const int from = nextSender();
      if (memory_.regions[from] == nullptr)
        wakeups.try_emplace(from, *mesh, group_.members()[from].jobRank);
    }
    return false;
  });
  if (region != nullptr) region->wantsWakeup.store(false, std::memory_order_relaxed);
}

}  // namespace collectives
