#include "control/roll_call.h"

#include <algorithm>

#include "control/wire.h"

namespace collectives {
namespace {

// Joining counts as the first collective.
constexpr uint64_t kJoining = 1;

}  // namespace

void RollCall::post(const Label& running, const Label& previous) {
  const std::lock_guard lock(mutex_);
  running_ = running;
  previous_ = previous;
}

void RollCall::ask() {
  const std::lock_guard lock(mutex_);
  answers_.clear();
  group_.sendToAll({Letter::Kind::RollCall, Writer().put(++inquiry_).take(), {}});
}

void RollCall::answer() {
  const std::lock_guard lock(mutex_);
  const auto isBusy = [&](int peer) { return ledger_.busyWith(peer); };
  const bool waiting = std::any_of(group_.peers().begin(), group_.peers().end(), isBusy);
  for (const int peer : group_.peers()) {
    while (const auto question = group_.take(peer, Letter::Kind::RollCall)) {
      Writer writer;
      writer.put(ledger_.begun(peer)).putText(waiting ? describe(running_) : "");
      group_.send(peer, {Letter::Kind::Answer, question->bytes + writer.take(), {}});
    }
  }
}

void RollCall::collectAnswers() {
  for (const int peer : group_.peers()) {
    while (const auto letter = group_.take(peer, Letter::Kind::Answer)) {
      Reader reader(letter->bytes);
      if (reader.get<uint64_t>() == inquiry_)
        answers_[peer] = {reader.get<Tally>(), reader.getText()};
    }
  }
  // One that left in good order has done its part, or the call would have failed by now.
  for (const Group::Departure& departure : group_.departures()) {
    answers_[departure.rank] = {{UINT64_MAX, UINT64_MAX, UINT64_MAX}, ""};
  }
}

std::optional<Delay> RollCall::findings(bool lastTime) {
  const std::lock_guard lock(mutex_);
  collectAnswers();
  Delay delay{describe(running_), "", {}};
  std::map<std::string, std::vector<int>> complaints;
  for (const int peer : group_.peers()) {
    if (!ledger_.busyWith(peer)) continue;
    if (answers_.count(peer) == 0 && !lastTime) return std::nullopt;
    if (const auto complaint = complaintAbout(peer)) {
      complaints[*complaint].push_back(peer);
      delay.ranks.push_back(peer);
    }
  }
  for (const auto& [complaint, ranks] : complaints) {
    delay.reason += describeRanks(ranks) + " " + complaint + ". ";
  }
  delay.reason += complaints.empty()
                      ? "every rank reached it, but the backend has not finished it. Check the "
                        "library's logs, or raise the timeout"
                      : "See what is holding that up, or raise the timeout";
  return delay;
}

std::optional<std::string> RollCall::complaintAbout(int peer) const {
  const auto found = answers_.find(peer);
  if (found == answers_.end()) {
    return "did not answer, as when a process is stopped (last known " +
           lastCollective(ledger_.ended(peer).collectives, peer) + ")";
  }
  const Answer& answer = found->second;
  if (answer.reached.covers(ledger_.begun(peer))) return std::nullopt;
  return "never reached it (" +
         (answer.waitingIn.empty() ? "last " + lastCollective(answer.reached.collectives, peer)
                                   : "waiting in " + answer.waitingIn) +
         ")";
}

std::string RollCall::lastCollective(uint64_t count, int peer) const {
  if (count <= kJoining) return "collective: none since joining";
  const std::string number = "collective: number " + std::to_string(count - kJoining);
  // Ranks make the same collectives, so this rank's last one is also theirs.
  return count == ledger_.ended(peer).collectives ? number + ", " + describe(previous_) : number;
}

std::string RollCall::describe(const Label& label) const {
  if (ledger_.ended(0).collectives < kJoining) return "Joining";
  std::string call = collectives::describe(label.signature, label.name, group_.size());
  if (label.companions == 0) return call;
  return call + " with " + std::to_string(label.companions) + " more in its batch";
}

}  // namespace collectives
