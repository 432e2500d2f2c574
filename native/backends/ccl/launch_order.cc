#include "backends/ccl/launch_order.h"

#include <algorithm>
#include <random>

#include "transport/group.h"
#include "transport/wire.h"

namespace collectives {
namespace {

constexpr Duration kBusyTime = 200us;
constexpr Duration kLongestPatience = 10ms;

bool hasFailed(const Waiter& waiter) {
  try {
    waiter.throwIfFailed();
    return false;
  } catch (const Interrupted&) {
    return true;
  }
}

uint64_t randomNumber() {
  std::random_device source;
  return std::uniform_int_distribution<uint64_t>()(source);
}

}  // namespace

Turnstile::Turnstile() : clock_(0, randomNumber()) {}

Turn::~Turn() {
  letGo();
  leaveLine();
}

void Turn::seize() {
  if (tryHold()) return;
  enlist({0, 0});
  waiter_.poll([this] { return tryHold(); }, kBusyTime);
  leaveLine();
}

// In each round a rank holds its card if it can, and says whether it does. The lowest ticket gets
// all its cards, since the others let go after each round and cannot take them again.
void Turn::agree(const Exchange& exchange, bool arrived) {
  Ticket ticket = propose();
  bool holds = arrived && tryHold();
  Instant since{};
  while (true) {
    bool allHold = true;
    for (const std::string& vote :
         exchange(Writer().put(holds).put(ticket.first).put(ticket.second).take())) {
      Reader reader(vote);
      allHold &= reader.get<bool>();
      ticket = std::max(ticket, Ticket{reader.get<uint64_t>(), reader.get<uint64_t>()});
    }
    if (allHold) return leaveLine();

    letGo();
    const Instant now = Clock::now();
    if (!ticket_) {
      enlist(ticket);
      since = now;
    }
    // Peers hold their cards until they hear from us, so we must answer even while ours is taken.
    const Instant deadline = now + std::min<Duration>(now - since, kLongestPatience);
    waiter_.poll([&] { return (holds = tryHold()) || Clock::now() >= deadline; }, kBusyTime);
  }
}

Turn::Ticket Turn::propose() {
  const std::lock_guard lock(turnstile_.mutex_);
  ++turnstile_.clock_.first;
  return turnstile_.clock_;
}

void Turn::enlist(Ticket ticket) {
  const std::lock_guard lock(turnstile_.mutex_);
  turnstile_.clock_.first = std::max(turnstile_.clock_.first, ticket.first);
  turnstile_.waiting_.insert(ticket);
  ticket_ = ticket;
}

bool Turn::tryHold() {
  const std::lock_guard lock(turnstile_.mutex_);
  const Waiter*& holder = turnstile_.holder_;
  // The thread of a failed communicator may never come back from the library.
  if (holder != nullptr && hasFailed(*holder)) holder = nullptr;
  const auto& waiting = turnstile_.waiting_;
  if (holder == nullptr && (waiting.empty() || *waiting.begin() == ticket_)) holder = &waiter_;
  return holder == &waiter_;
}

void Turn::letGo() {
  const std::lock_guard lock(turnstile_.mutex_);
  if (turnstile_.holder_ == &waiter_) turnstile_.holder_ = nullptr;
}

void Turn::leaveLine() {
  if (!ticket_) return;
  const std::lock_guard lock(turnstile_.mutex_);
  turnstile_.waiting_.erase(*ticket_);
  ticket_.reset();
}

LaunchOrder::LaunchOrder(std::shared_ptr<Turnstile> turnstile, Group& group)
    : turnstile_(std::move(turnstile)), group_(group) {
  if (turnstile_) ++turnstile_->communicators_;
}

LaunchOrder::~LaunchOrder() {
  if (turnstile_) --turnstile_->communicators_;
}

void LaunchOrder::meet(Waiter& waiter) {
  const bool alone = turnstile_ && turnstile_->communicators_ == 1;
  const std::vector<std::string> all = group_.allgather(alone ? "alone" : "", waiter);
  alone_ = std::count(all.begin(), all.end(), "alone") == group_.size();
}

void LaunchOrder::take(Turn& turn, int partner, bool arrived, Waiter& waiter) {
  // A message can block the thread that would answer another communicator's vote.
  if (alone_ && partner == kEveryone) return turn.seize();
  turn.agree(
      [&](const std::string& vote) -> std::vector<std::string> {
        if (partner == kEveryone) return group_.allgather(vote, waiter);
        group_.send(partner, {Message::Kind::Turn, vote, {}});
        return {vote, group_.receive(partner, Message::Kind::Turn, waiter).bytes};
      },
      arrived);
}

}  // namespace collectives
