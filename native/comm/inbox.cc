#include "comm/inbox.h"

#include <vector>

namespace collectives {

void Inbox::onOffer(ObjectFrame offer) {
  const Arrival arrival = ++arrivals_;
  const int from = offer.from;
  const std::string tag = offer.tag;
  senders_[from].byId[offer.id] = arrival;
  senders_[from].byTag.insert({tag, arrival});
  messages_.insert({arrival, {std::move(offer)}});
  offered_.insert(arrival);
  admitWhileRoom();
  for (auto each = receives_.begin(); each != receives_.end(); ++each) {
    const auto& receive = each->second;
    const bool fits =
        receive->peer.value_or(from) == from && (!receive->tag || receive->tag == tag);
    if (!fits || !serve(receive)) continue;
    receives_.erase(each);
    break;
  }
  // The bytes that a rank sends itself stay, since it would have to keep them anyway.
  if (offered_.count(arrival) > 0 && from != rank_)
    std::string().swap(messages_.at(arrival).offer.bytes);
}

void Inbox::onPiece(const ObjectFrame& piece) {
  const Arrival arrival = senders_.at(piece.from).byId.at(piece.id);
  ObjectFrame& message = messages_.at(arrival).offer;
  message.bytes.reserve(message.size);
  message.bytes += piece.bytes;
  if (message.bytes.size() < message.size) return;
  hold(arrival);
  serveAll();
}

void Inbox::post(const std::shared_ptr<ObjectTransfer>& receive) {
  if (!serve(receive)) return void(receives_[receive->id] = receive);
  admitWhileRoom();
}

const ObjectTransfer* Inbox::posted(uint64_t id) const {
  const auto found = receives_.find(id);
  return found == receives_.end() ? nullptr : found->second.get();
}

void Inbox::reject(uint64_t id, const Error& error) {
  if (auto receive = receives_.extract(id)) settle(receive.mapped(), error);
}

void Inbox::rejectIf(const std::function<std::optional<Error>(const ObjectTransfer&)>& errorFor) {
  for (auto each = receives_.begin(); each != receives_.end();) {
    const ObjectTransfer& receive = *(each++)->second;
    if (const std::optional<Error> error = errorFor(receive)) reject(receive.id, *error);
  }
}

void Inbox::dropUnfinished(const std::function<bool(int from)>& isGone) {
  for (auto each = messages_.begin(); each != messages_.end();) {
    const auto& [arrival, message] = *each++;
    if (message.state != Unclaimed::State::Held && isGone(message.offer.from)) remove(arrival);
  }
  serveAll();
}

void Inbox::discardFromNowOn() {
  discards_ = true;
  for (auto each = messages_.begin(); each != messages_.end();) {
    const auto& [arrival, message] = *each++;
    if (message.state == Unclaimed::State::Held) remove(arrival);
  }
  admitWhileRoom();
}

void Inbox::serveAll() {
  for (auto each = receives_.begin(); each != receives_.end() && !messages_.empty();)
    each = serve(each->second) ? receives_.erase(each) : std::next(each);
  admitWhileRoom();
}

// Returns whether `receive` has been settled. A message that it waits for passes the limit.
bool Inbox::serve(const std::shared_ptr<ObjectTransfer>& receive) {
  const std::optional<Arrival> best = bestFor(*receive);
  if (!best) return false;
  const Unclaimed& message = messages_.at(*best);
  if (message.state == Unclaimed::State::Offered) admit(*best);
  if (message.state != Unclaimed::State::Held) return false;
  ObjectFrame claimed = remove(*best);
  receive->peer = claimed.from;
  receive->tag = std::move(claimed.tag);
  receive->bytes = std::move(claimed.bytes);
  settle(receive);
  return true;
}

// Each sender's order allows only its oldest message that fits. Of those, the best is the oldest
// among the furthest advanced, so that a slow sender holds up no other.
std::optional<Inbox::Arrival> Inbox::bestFor(const ObjectTransfer& receive) const {
  std::optional<std::pair<int, Arrival>> best;
  for (const auto& [from, sender] : senders_) {
    if (receive.peer.value_or(from) != from) continue;
    Arrival oldest = sender.byId.begin()->second;
    if (receive.tag) {
      const auto found = sender.byTag.lower_bound({*receive.tag, 0});
      if (found == sender.byTag.end() || found->first != receive.tag) continue;
      oldest = found->second;
    }
    const std::pair candidate{-static_cast<int>(messages_.at(oldest).state), oldest};
    best = std::min(best.value_or(candidate), candidate);
  }
  return best ? std::optional(best->second) : std::nullopt;
}

// Offers are admitted in order, or a stream of short messages could keep a long one out.
void Inbox::admitWhileRoom() {
  while (!offered_.empty()) {
    const Arrival oldest = *offered_.begin();
    if (charged_ + chargeFor(messages_.at(oldest).offer.size) > kUnclaimedLimit) return;
    admit(oldest);
  }
}

void Inbox::admit(Arrival arrival) {
  Unclaimed& message = messages_.at(arrival);
  const ObjectFrame& offer = message.offer;
  offered_.erase(arrival);
  charged_ += chargeFor(offer.size);
  if (offer.bytes.size() == offer.size) return hold(arrival);
  message.state = Unclaimed::State::Pulled;
  reply_(ObjectFrame::Type::Pull, offer.from, offer.id);
}

// The receipt leaves before a receive can settle, and so before the program can exit.
void Inbox::hold(Arrival arrival) {
  Unclaimed& message = messages_.at(arrival);
  message.state = Unclaimed::State::Held;
  reply_(ObjectFrame::Type::Receipt, message.offer.from, message.offer.id);
  if (discards_) remove(arrival);
}

ObjectFrame Inbox::remove(Arrival arrival) {
  ObjectFrame message = std::move(messages_.extract(arrival).mapped().offer);
  if (offered_.erase(arrival) == 0) charged_ -= chargeFor(message.size);
  Sender& sender = senders_.at(message.from);
  sender.byId.erase(message.id);
  sender.byTag.erase({message.tag, arrival});
  if (sender.byId.empty()) senders_.erase(message.from);
  return message;
}

}  // namespace collectives
