#include "comm/object_sender.h"

namespace collectives {

void ObjectSender::add(const std::shared_ptr<ObjectTransfer>& send) {
  const int to = send->peer.value();
  sends_[send->id] = {send};
  if (to == group_.rank()) return;
  destinations_[to].toOffer.push_back(send->id);
  fillWindow(to);
}

void ObjectSender::onFrame(const ObjectFrame& frame) {
  if (frame.type == ObjectFrame::Type::Receipt) {
    if (auto held = sends_.extract(frame.id)) settle(held.mapped().transfer);
    return;
  }
  Destination& destination = destinations_[frame.from];
  if (frame.type == ObjectFrame::Type::Pull) {
    destination.pulled.push_back(frame.id);
  } else {
    destination.inFlight -= frame.size;
  }
  fillWindow(frame.from);
}

void ObjectSender::fillWindow(int to) {
  Destination& destination = destinations_[to];
  while (destination.inFlight < kObjectWindowBytes &&
         !(destination.toOffer.empty() && destination.pulled.empty())) {
    const ObjectFrame frame = nextFrame(destination);
    destination.inFlight += frame.charge();
    frame.send(group_, to);
  }
}

// Offers go first, so that a short message need not wait for a long one with another tag.
ObjectFrame ObjectSender::nextFrame(Destination& destination) {
  const bool offers = !destination.toOffer.empty();
  std::deque<uint64_t>& ids = offers ? destination.toOffer : destination.pulled;
  Send& send = sends_.at(ids.front());
  const std::string& bytes = send.transfer->bytes;
  ObjectFrame frame{offers ? ObjectFrame::Type::Offer : ObjectFrame::Type::Piece, group_.rank(),
                    ids.front(), bytes.size()};
  if (offers) {
    frame.tag = send.transfer->tag.value();
    if (bytes.size() <= kObjectPieceBytes) frame.bytes = bytes;
  } else {
    frame.bytes = bytes.substr(send.sent, kObjectPieceBytes);
    send.sent += frame.bytes.size();
  }
  if (offers || send.sent == bytes.size()) ids.pop_front();
  return frame;
}

std::optional<Error> ObjectSender::timeoutOf(uint64_t id) const {
  const auto found = sends_.find(id);
  if (found == sends_.end()) return std::nullopt;
  const ObjectTransfer& send = *found->second.transfer;
  const std::vector<int> receiver{send.peer.value()};
  return Error(ErrorCode::Timeout,
               "sendObject with tag " + send.tag.value() + " timed out after " +
                   describeDuration(send.timeout) + ": " + describeRanks(receiver) +
                   " did not take it. Either it holds " + std::to_string(kUnclaimedLimit / kMiB) +
                   " MiB of messages that it has not received, or it is stopped or slow to reach",
               receiver);
}

void ObjectSender::reject(std::optional<int> to, const Error& error) {
  for (auto each = sends_.begin(); each != sends_.end();) {
    const auto current = each++;
    if (!to || current->second.transfer->peer == to)
      settle(sends_.extract(current).mapped().transfer, error);
  }
  if (to) destinations_.erase(*to);
}

}  // namespace collectives
