#include "comm/object_channel.h"

#include <utility>
#include <vector>

namespace collectives {
namespace {

std::string describeReceive(const ObjectTransfer& receive) {
  return "recvObject" + (receive.peer ? " from " + describeRanks({*receive.peer}) : "") +
         (receive.tag ? " with tag " + *receive.tag : "");
}

Error receiverLost(int rank) {
  return {ErrorCode::PeerLost,
          "sendObject lost " + describeRanks({rank}) +
              ", which exited or closed the communicator before it held the message",
          {rank}};
}

}  // namespace

ObjectChannel::ObjectChannel(Group& group, WorkQueue& queue, CallLog& log)
    : group_(group),
      queue_(queue),
      log_(log),
      sender_(group),
      matcher_(group.rank(), [this](auto type, int to, uint64_t id) { reply(type, to, id); }) {}

void ObjectChannel::send(const std::shared_ptr<ObjectTransfer>& send) {
  begin(*send);
  const std::lock_guard lock(mutex_);
  if (const std::optional<Error> error = whyHopeless(*send)) return settle(send, error);
  startTimer(*send);
  sender_.add(send);
  if (send->peer != group_.rank()) return;
  matcher_.onOffer({ObjectFrame::Type::Offer, group_.rank(), send->id, send->bytes.size(),
                    send->tag.value(), std::move(send->bytes)});
}

void ObjectChannel::receive(const std::shared_ptr<ObjectTransfer>& receive) {
  begin(*receive);
  const std::lock_guard lock(mutex_);
  matcher_.post(receive);
  if (matcher_.posted(receive->id) == nullptr) return;
  if (const std::optional<Error> error = whyHopeless(*receive))
    return matcher_.reject(receive->id, *error);
  startTimer(*receive);
}

void ObjectChannel::begin(ObjectTransfer& transfer) {
  transfer.queuedAt = Clock::now();
  transfer.sentBytes = transfer.bytes.size();
  transfer.log = &log_;
}

std::optional<ObjectChannel::Backlog> ObjectChannel::backlog() {
  const std::lock_guard lock(mutex_);
  const ObjectTransfer* oldest = matcher_.oldestPosted();
  const ObjectTransfer* send = sender_.oldest();
  if (oldest == nullptr || (send != nullptr && send->id < oldest->id)) oldest = send;
  if (oldest == nullptr) return std::nullopt;
  return Backlog{oldest->asCall(), Clock::now() - oldest->queuedAt,
                 matcher_.postedCount() + sender_.count()};
}

void ObjectChannel::cancel(uint64_t id, const Error& error) {
  const std::lock_guard lock(mutex_);
  matcher_.reject(id, error);
}

void ObjectChannel::stopReceiving() {
  const std::lock_guard lock(mutex_);
  matcher_.rejectIf([](const ObjectTransfer& receive) {
    return Error(ErrorCode::Closed,
                 describeReceive(receive) + " was still waiting when the communicator was closed");
  });
  matcher_.discardFromNowOn();
}

void ObjectChannel::takeFrames() {
  try {
    const std::lock_guard lock(mutex_);
    while (const std::optional<Message> message = group_.takeFromAny(Message::Kind::Object))
      handle(ObjectFrame::parse(*message));
  } catch (...) {
    queue_.fail(currentError());
  }
}

void ObjectChannel::handle(ObjectFrame frame) {
  const int from = frame.from;
  if (failure_ || departed_.count(from) > 0) return;
  if (frame.type != ObjectFrame::Type::Offer && frame.type != ObjectFrame::Type::Piece)
    return sender_.onFrame(frame);
  size_t& owed = creditOwed_[from];
  owed += frame.charge();
  if (owed >= kObjectPieceBytes)
    ObjectFrame{ObjectFrame::Type::Credit, group_.rank(), 0, std::exchange(owed, 0)}.send(group_,
                                                                                          from);
  frame.type == ObjectFrame::Type::Offer ? matcher_.onOffer(std::move(frame))
                                         : matcher_.onPiece(frame);
}

void ObjectChannel::reply(ObjectFrame::Type type, int to, uint64_t id) {
  const ObjectFrame frame{type, group_.rank(), id};
  to == group_.rank() ? sender_.onFrame(frame) : frame.send(group_, to);
}

void ObjectChannel::onDepartures() {
  const std::lock_guard lock(mutex_);
  const size_t known = departed_.size();
  for (const Group::Departure& departure : group_.departures()) {
    if (departed_.insert(departure.rank).second)
      sender_.reject(departure.rank, receiverLost(departure.rank));
  }
  if (departed_.size() == known) return;
  matcher_.dropUnfinished([&](int from) { return departed_.count(from) > 0; });
  matcher_.rejectIf([&](const ObjectTransfer& receive) { return whyHopeless(receive); });
}

void ObjectChannel::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  failure_ = error;
  sender_.reject(std::nullopt, error);
  matcher_.dropUnfinished([](int /*from*/) { return true; });
  matcher_.rejectIf([&](const ObjectTransfer& /*receive*/) { return error; });
}

// Returns why waiting cannot help a transfer, if that is so.
std::optional<Error> ObjectChannel::whyHopeless(const ObjectTransfer& transfer) const {
  if (failure_) return failure_;
  const bool isLost = transfer.peer
                          ? departed_.count(*transfer.peer) > 0
                          : !departed_.empty() && departed_.size() == group_.peers().size();
  if (!isLost) return std::nullopt;
  if (!transfer.isReceive) return receiverLost(transfer.peer.value());
  const std::vector<int> ranks = transfer.peer ? std::vector{*transfer.peer} : group_.peers();
  return Error(ErrorCode::PeerLost,
               describeReceive(transfer) + " lost " + describeRanks(ranks) +
                   ", which exited or closed the communicator, and left no message that fits",
               ranks);
}

void ObjectChannel::startTimer(ObjectTransfer& transfer) {
  if (transfer.timeout == kForever) return;
  const auto action = [this, id = transfer.id, owner = std::weak_ptr(queue_.share())] {
    if (const auto alive = owner.lock()) onTimeout(id);
  };
  transfer.timer = std::make_shared<Timer>(transfer.timeout, action);
  transfer.timer->start();
}

void ObjectChannel::onTimeout(uint64_t id) {
  std::unique_lock lock(mutex_);
  if (const ObjectTransfer* receive = matcher_.posted(id)) {
    return matcher_.reject(
        id, {ErrorCode::Timeout,
             describeReceive(*receive) + " timed out after " + describeDuration(receive->timeout) +
                 ": no message that fits has come",
             receive->peer ? std::vector{*receive->peer} : std::vector<int>()});
  }
  // Part of the message may have gone, so a send cannot end alone.
  const std::optional<Error> error = sender_.timeoutOf(id);
  lock.unlock();
  if (error) queue_.fail(*error);
}

}  // namespace collectives
