#include "transport/group.h"

#include <algorithm>

#include "util/wait_until.h"

namespace collectives {
namespace {

// A rank whose farewell is lost looks dead, and takes the blame for another's failure.
constexpr Duration kLastWordsLimit = 250ms;

}  // namespace

Group::Group(std::shared_ptr<Mesh> mesh) : mesh_(std::move(mesh)), mailbox_(mesh_->open(*this)) {}

void Group::assemble(std::vector<Member> members, int rank) {
  members_ = std::move(members);
  rank_ = rank;
  for (int peer = 0; peer < size(); ++peer) {
    if (peer != rank) peers_.push_back(peer);
  }
}

void Group::leave() {
  const std::shared_ptr<Mesh> held = mesh();
  if (!held) return;
  held->close(mailbox_);
  {
    const std::lock_guard lock(mutex_);
    mesh_.reset();
    inbox_.clear();
  }
  waitUntil([&] { return held->flushed(); }, kLastWordsLimit, 1ms);
}

std::shared_ptr<Mesh> Group::mesh() const {
  const std::lock_guard lock(mutex_);
  return mesh_;
}

void Group::send(int to, const Letter& letter) const {
  if (const auto held = mesh()) held->send(members_[to].jobRank, members_[to].mailbox, letter);
}

void Group::sendToAll(const Letter& letter) const {
  for (const int peer : peers_) send(peer, letter);
}

std::optional<Letter> Group::take(int from, Letter::Kind kind) {
  const std::lock_guard lock(mutex_);
  const auto found = inbox_.find({members_[from].jobRank, kind});
  if (found == inbox_.end() || found->second.empty()) return std::nullopt;
  Letter letter = std::move(found->second.front());
  found->second.pop_front();
  return letter;
}

Letter Group::receive(int from, Letter::Kind kind, Waiter& waiter) {
  std::optional<Letter> letter;
  waiter.await([&] { return letter || (letter = take(from, kind)); });
  return std::move(letter).value();
}

std::vector<std::string> Group::exchange(const std::string& bytes, Waiter& waiter) {
  sendToAll({Letter::Kind::Exchange, bytes, {}});
  std::vector<std::string> all(size());
  all[rank_] = bytes;
  for (const int peer : peers_) all[peer] = receive(peer, Letter::Kind::Exchange, waiter).bytes;
  return all;
}

std::vector<Group::Departure> Group::departures() const {
  const std::lock_guard lock(mutex_);
  std::vector<Departure> ours;
  for (const Departure& departure : departures_) {
    for (int rank = 0; rank < size(); ++rank) {
      if (members_[rank].jobRank == departure.rank) ours.push_back({rank, departure.farewell});
    }
  }
  return ours;
}

void Group::deliver(int from, Letter letter) {
  const Letter::Kind kind = letter.kind;
  if (kind == Letter::Kind::Farewell) return recordDeparture({from, std::move(letter.bytes)});
  {
    const std::lock_guard lock(mutex_);
    inbox_[{from, kind}].push_back(std::move(letter));
  }
  if (Observer* observer = observer_.load(std::memory_order_acquire)) observer->heard(kind);
}

void Group::recordDeparture(Departure departure) {
  {
    const std::lock_guard lock(mutex_);
    const auto isSame = [&](const Departure& known) { return known.rank == departure.rank; };
    if (std::any_of(departures_.begin(), departures_.end(), isSame)) return;
    departures_.push_back(std::move(departure));
    anyoneGone_.store(true, std::memory_order_release);
  }
  if (Observer* observer = observer_.load(std::memory_order_acquire)) observer->departed();
}

}  // namespace collectives
