#include "comm/object_matcher.h"

#include <algorithm>

namespace collectives {

void ObjectMatcher::onOffer(ObjectFrame offer) {
  const Arrival arrival = ++arrivals_;
  const int from = offer.from;
  senders_[from].byId[offer.id] = arrival;
  senders_[from].byTag.insert({offer.tag, arrival});
  wakeReceivesFor(offer);
  messages_.insert({arrival, {std::move(offer)}});
  offered_.insert(arrival);
  advance();
  // The bytes that a rank sends itself stay, since it would have to keep them anyway.
  if (offered_.count(arrival) > 0 && from != rank_)
    std::string().swap(messages_.at(arrival).offer.bytes);
}

void ObjectMatcher::onPiece(const ObjectFrame& piece) {
  const Arrival arrival = senders_.at(piece.from).byId.at(piece.id);
  ObjectFrame& message = messages_.at(arrival).offer;
  message.bytes.reserve(message.size);
  message.bytes += piece.bytes;
  if (message.bytes.size() < message.size) return;
  hold(arrival);
  advance();
}

void ObjectMatcher::post(const std::shared_ptr<ObjectTransfer>& receive) {
  receives_[receive->id] = receive;
  postings_.insert({receive->peer, receive->tag, receive->id});
  woken_.insert(receive->id);
  advance();
}

const ObjectTransfer* ObjectMatcher::posted(uint64_t id) const {
  const auto found = receives_.find(id);
  return found == receives_.end() ? nullptr : found->second.get();
}

void ObjectMatcher::reject(uint64_t id, const Error& error) {
  if (posted(id) != nullptr) settle(withdraw(id), error);
}

void ObjectMatcher::rejectIf(
    const std::function<std::optional<Error>(const ObjectTransfer&)>& errorFor) {
  for (auto each = receives_.begin(); each != receives_.end();) {
    const ObjectTransfer& receive = *(each++)->second;
    if (const std::optional<Error> error = errorFor(receive)) reject(receive.id, *error);
  }
}

void ObjectMatcher::dropUnfinished(const std::function<bool(int from)>& isGone) {
  for (auto each = messages_.begin(); each != messages_.end();) {
    const auto& [arrival, message] = *each++;
    if (message.state != Unclaimed::State::Held && isGone(message.offer.from)) remove(arrival);
  }
  advance();
}

void ObjectMatcher::discardFromNowOn() {
  discards_ = true;
  for (auto each = messages_.begin(); each != messages_.end();) {
    const auto& [arrival, message] = *each++;
    if (message.state == Unclaimed::State::Held) remove(arrival);
  }
  advance();
}

std::shared_ptr<ObjectTransfer> ObjectMatcher::withdraw(uint64_t id) {
  std::shared_ptr<ObjectTransfer> receive = std::move(receives_.extract(id).mapped());
  postings_.erase({receive->peer, receive->tag, id});
  return receive;
}

// Four filters fit a message. Receives with the same filter wait for the same thing, so only the
// oldest need look, and its claim wakes the next.
void ObjectMatcher::wakeReceivesFor(const ObjectFrame& message) {
  if (postings_.empty()) return;
  for (const auto& peer : {std::optional(message.from), std::optional<int>()}) {
    for (const auto& tag : {std::optional(message.tag), std::optional<std::string>()}) {
      const auto oldest = postings_.lower_bound({peer, tag, 0});
      if (oldest == postings_.end()) continue;
      const auto& [itsPeer, itsTag, id] = *oldest;
      if (itsPeer == peer && itsTag == tag) woken_.insert(id);
    }
  }
}

// Offers are admitted in order, or a stream of short messages could keep a long one out.
void ObjectMatcher::advance() {
  while (true) {
    if (!offered_.empty() && hasRoomFor(*offered_.begin())) {
      admit(*offered_.begin());
    } else if (woken_.empty()) {
      return;
    } else if (const ObjectTransfer* receive = posted(woken_.extract(woken_.begin()).value())) {
      serve(*receive);
    }
  }
}

// Settles `receive` with the oldest message that is whole, so that a slow sender holds up no other.
// Failing that, what it waits for passes the limit. Long messages pass one at a time, or a single
// receive could bring in 64 MiB from every rank.
void ObjectMatcher::serve(const ObjectTransfer& receive) {
  const std::vector<Arrival> candidates = candidatesFor(receive);
  const auto oldestThatIs = [&](Unclaimed::State state) {
    return std::find_if(candidates.begin(), candidates.end(),
                        [&](Arrival arrival) { return messages_.at(arrival).state == state; });
  };
  if (const auto held = oldestThatIs(Unclaimed::State::Held); held != candidates.end()) {
    const std::shared_ptr<ObjectTransfer> served = withdraw(receive.id);
    ObjectFrame claimed = remove(*held);
    served->peer = claimed.from;
    served->tag = std::move(claimed.tag);
    served->bytes = std::move(claimed.bytes);
    return settle(served);
  }
  bool isOneComing = oldestThatIs(Unclaimed::State::Pulled) != candidates.end();
  for (const Arrival arrival : candidates) {
    const Unclaimed& message = messages_.at(arrival);
    if (message.state != Unclaimed::State::Offered) continue;
    const bool isLong = message.offer.size > kObjectPieceBytes && message.offer.from != rank_;
    if (isLong && std::exchange(isOneComing, true)) continue;
    admit(arrival);
    // Holding it has woken this receive again.
    if (message.state == Unclaimed::State::Held) return;
  }
}

// Each sender's order allows only its oldest message that fits. Returns those, oldest first.
std::vector<ObjectMatcher::Arrival> ObjectMatcher::candidatesFor(
    const ObjectTransfer& receive) const {
  std::vector<Arrival> candidates;
  for (const auto& [from, sender] : senders_) {
    if (receive.peer.value_or(from) != from) continue;
    if (!receive.tag) {
      candidates.push_back(sender.byId.begin()->second);
    } else if (const auto found = sender.byTag.lower_bound({*receive.tag, 0});
               found != sender.byTag.end() && found->first == receive.tag) {
      candidates.push_back(found->second);
    }
  }
  std::sort(candidates.begin(), candidates.end());
  return candidates;
}

bool ObjectMatcher::hasRoomFor(Arrival arrival) const {
  return charged_ + chargeFor(messages_.at(arrival).offer.size) <= kUnclaimedLimit;
}

void ObjectMatcher::admit(Arrival arrival) {
  Unclaimed& message = messages_.at(arrival);
  const ObjectFrame& offer = message.offer;
  offered_.erase(arrival);
  charged_ += chargeFor(offer.size);
  if (offer.bytes.size() == offer.size) return hold(arrival);
  message.state = Unclaimed::State::Pulled;
  reply_(ObjectFrame::Type::Pull, offer.from, offer.id);
}

// The receipt leaves before a receive can settle, and so before the program can exit.
void ObjectMatcher::hold(Arrival arrival) {
  Unclaimed& message = messages_.at(arrival);
  message.state = Unclaimed::State::Held;
  reply_(ObjectFrame::Type::Receipt, message.offer.from, message.offer.id);
  wakeReceivesFor(message.offer);
  if (discards_) remove(arrival);
}

ObjectFrame ObjectMatcher::remove(Arrival arrival) {
  ObjectFrame message = std::move(messages_.extract(arrival).mapped().offer);
  if (offered_.erase(arrival) == 0) charged_ -= chargeFor(message.size);
  Sender& sender = senders_.at(message.from);
  sender.byId.erase(message.id);
  sender.byTag.erase({message.tag, arrival});
  if (sender.byId.empty()) senders_.erase(message.from);
  wakeReceivesFor(message);
  return message;
}

}  // namespace collectives
