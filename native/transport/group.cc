#include "transport/group.h"

#include <algorithm>

#include "util/clock.h"

namespace collectives {
namespace {

// How long leaving waits for unsent messages. A rank whose shutdown notice is lost looks dead, and
// takes the blame for another's failure.
constexpr Duration kFlushLimit = 250ms;

constexpr int kAnySender = -1;

}  // namespace

Group::Group(std::shared_ptr<Mesh> mesh, std::optional<uint32_t> contextId)
    : mesh_(std::move(mesh)), contextId_(mesh_->open(*this, contextId)) {}

void Group::setMembers(std::vector<Member> members, int rank) {
  const std::lock_guard lock(mutex_);
  members_ = std::move(members);
  rank_ = rank;
  peers_.clear();
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != rank) peers_.push_back(peer);
  }
  // Otherwise a rank that the job lost long ago would slow down every call.
  const auto isOurs = [this](const Departure& departure) { return !isOutsider(departure.rank); };
  anyoneDeparted_ = std::any_of(departures_.begin(), departures_.end(), isOurs);
}

bool Group::isOutsider(int jobRank) const {
  const auto isIt = [&](const Member& member) { return member.jobRank == jobRank; };
  return !members_.empty() && std::none_of(members_.begin(), members_.end(), isIt);
}

void Group::leave() {
  const std::shared_ptr<Mesh> held = mesh();
  if (!held) return;
  held->close(contextId_);
  const std::lock_guard lock(mutex_);
  mesh_.reset();
  received_.clear();
}

bool Group::flushAndLeave() {
  if (!leaveBy_) leaveBy_ = Clock::now() + kFlushLimit;
  if (const auto held = mesh(); held && !held->flushed() && Clock::now() < *leaveBy_) return false;
  leave();
  return true;
}

void Group::catchUp() const {
  std::vector<int> jobRanks;
  jobRanks.reserve(peers_.size());
  for (const int peer : peers_) jobRanks.push_back(members_[peer].jobRank);
  if (const auto held = mesh()) held->catchUp(jobRanks);
}

bool Group::anyLinkLost() const {
  const std::shared_ptr<Mesh> held = mesh();
  return !held || std::any_of(members_.begin(), members_.end(),
                              [&](const Member& member) { return held->isLost(member.jobRank); });
}

std::shared_ptr<Mesh> Group::mesh() const {
  const std::lock_guard lock(mutex_);
  return mesh_;
}

void Group::send(int to, const Message& message) const {
  if (const auto held = mesh()) held->send(members_[to].jobRank, members_[to].contextId, message);
}

void Group::sendToAll(const Message& message) const {
  for (const int peer : peers_) send(peer, message);
}

std::optional<Message> Group::take(int from, Message::Kind kind) {
  return takeFrom(members_[from].jobRank, kind);
}

std::optional<Message> Group::takeRound(int from) {
  if (auto message = take(from, Message::Kind::Round)) return message;
  if (const auto held = mesh()) held->pollRounds(members_[from].jobRank);
  return take(from, Message::Kind::Round);
}

std::optional<Message> Group::takeFromAny(Message::Kind kind) { return takeFrom(kAnySender, kind); }

std::optional<Message> Group::takeFrom(int jobRank, Message::Kind kind) {
  const std::lock_guard lock(mutex_);
  const auto found = received_.find({jobRank, kind});
  if (found == received_.end() || found->second.empty()) return std::nullopt;
  Message message = std::move(found->second.front());
  found->second.pop_front();
  return message;
}

Message Group::receive(int from, Message::Kind kind, Waiter& waiter) {
  std::optional<Message> message;
  waiter.await([&] { return message || (message = take(from, kind)); });
  return std::move(message).value();
}

std::vector<std::string> Group::allgather(const std::string& bytes, Waiter& waiter) {
  sendToAll({Message::Kind::Allgather, bytes, {}});
  std::vector<std::string> all(size());
  all[rank_] = bytes;
  for (const int peer : peers_) all[peer] = receive(peer, Message::Kind::Allgather, waiter).bytes;
  return all;
}

std::vector<Group::Departure> Group::departures() const {
  const std::lock_guard lock(mutex_);
  std::vector<Departure> ours;
  for (const Departure& departure : departures_) {
    for (int rank = 0; rank < size(); ++rank) {
      if (members_[rank].jobRank == departure.rank) ours.push_back({rank, departure.notice});
    }
  }
  return ours;
}

void Group::setMissingLinks(MissingLinks missing) {
  const std::lock_guard lock(mutex_);
  missingLinks_ = std::move(missing);
}

Group::MissingLinks Group::missingLinks() const {
  const std::lock_guard lock(mutex_);
  return missingLinks_;
}

void Group::onMessage(int from, Message message) {
  const Message::Kind kind = message.kind;
  if (kind == Message::Kind::Shutdown) return recordDeparture({from, std::move(message.bytes)});
  if (kind != Message::Kind::Wakeup) {
    const std::lock_guard lock(mutex_);
    const bool isBySender = kind != Message::Kind::Object && kind != Message::Kind::Clock;
    received_[{isBySender ? from : kAnySender, kind}].push_back(std::move(message));
  }
  if (Observer* observer = observer_.load(std::memory_order_acquire)) observer->onMessage(kind);
}

void Group::recordDeparture(Departure departure) {
  {
    const std::lock_guard lock(mutex_);
    const auto isSame = [&](const Departure& known) { return known.rank == departure.rank; };
    if (isOutsider(departure.rank) || std::any_of(departures_.begin(), departures_.end(), isSame))
      return;
    departures_.push_back(std::move(departure));
    anyoneDeparted_.store(true, std::memory_order_release);
  }
  if (Observer* observer = observer_.load(std::memory_order_acquire)) observer->onDeparture();
}

}  // namespace collectives
