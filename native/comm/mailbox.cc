#include "comm/mailbox.h"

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

Mailbox::Mailbox(Group& group, WorkQueue& queue)
    : group_(group),
      queue_(queue),
      outbox_(group),
      inbox_(group.rank(), [this](auto type, int to, uint64_t id) { reply(type, to, id); }) {}

void Mailbox::send(const std::shared_ptr<ObjectTransfer>& send) {
  const std::lock_guard lock(mutex_);
  if (const std::optional<Error> error = whyHopeless(*send)) return settle(send, error);
  startTimer(*send);
  outbox_.add(send);
  if (send->peer != group_.rank()) return;
  inbox_.onOffer({ObjectFrame::Type::Offer, group_.rank(), send->id, send->bytes.size(),
                  send->tag.value(), std::move(send->bytes)});
}

void Mailbox::receive(const std::shared_ptr<ObjectTransfer>& receive) {
  const std::lock_guard lock(mutex_);
  inbox_.post(receive);
  if (inbox_.posted(receive->id) == nullptr) return;
  if (const std::optional<Error> error = whyHopeless(*receive))
    return inbox_.reject(receive->id, *error);
  startTimer(*receive);
}

void Mailbox::cancel(uint64_t id, const Error& error) {
  const std::lock_guard lock(mutex_);
  inbox_.reject(id, error);
}

void Mailbox::stopReceiving() {
  const std::lock_guard lock(mutex_);
  inbox_.rejectIf([](const ObjectTransfer& receive) {
    return Error(ErrorCode::Closed,
                 describeReceive(receive) + " was still waiting when the communicator was closed");
  });
  inbox_.discardFromNowOn();
}

void Mailbox::takeFrames() {
  try {
    const std::lock_guard lock(mutex_);
    while (const std::optional<Message> message = group_.takeObjectFrame())
      handle(ObjectFrame::parse(*message));
  } catch (...) {
    queue_.fail(currentError());
  }
}

void Mailbox::handle(ObjectFrame frame) {
  const int from = frame.from;
  if (failure_ || departed_.count(from) > 0) return;
  if (frame.type != ObjectFrame::Type::Offer && frame.type != ObjectFrame::Type::Piece)
    return outbox_.onFrame(frame);
  size_t& owed = creditOwed_[from];
  owed += frame.charge();
  if (owed >= kObjectPieceBytes)
    ObjectFrame{ObjectFrame::Type::Credit, group_.rank(), 0, std::exchange(owed, 0)}.send(group_,
                                                                                          from);
  frame.type == ObjectFrame::Type::Offer ? inbox_.onOffer(std::move(frame)) : inbox_.onPiece(frame);
}

void Mailbox::reply(ObjectFrame::Type type, int to, uint64_t id) {
  const ObjectFrame frame{type, group_.rank(), id};
  to == group_.rank() ? outbox_.onFrame(frame) : frame.send(group_, to);
}

void Mailbox::onDepartures() {
  const std::lock_guard lock(mutex_);
  const size_t known = departed_.size();
  for (const Group::Departure& departure : group_.departures()) {
    if (departed_.insert(departure.rank).second)
      outbox_.reject(departure.rank, receiverLost(departure.rank));
  }
  if (departed_.size() == known) return;
  inbox_.dropUnfinished([&](int from) { return departed_.count(from) > 0; });
  inbox_.rejectIf([&](const ObjectTransfer& receive) { return whyHopeless(receive); });
}

void Mailbox::fail(const Error& error) {
  const std::lock_guard lock(mutex_);
  failure_ = error;
  outbox_.reject(std::nullopt, error);
  inbox_.dropUnfinished([](int /*from*/) { return true; });
  inbox_.rejectIf([&](const ObjectTransfer& /*receive*/) { return error; });
}

// Returns why waiting cannot help a transfer, if that is so.
std::optional<Error> Mailbox::whyHopeless(const ObjectTransfer& transfer) const {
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

void Mailbox::startTimer(ObjectTransfer& transfer) {
  if (transfer.timeout == kForever) return;
  const auto action = [this, id = transfer.id, owner = std::weak_ptr(queue_.share())] {
    if (const auto alive = owner.lock()) onTimeout(id);
  };
  transfer.timer = std::make_shared<Timer>(transfer.timeout, action);
  transfer.timer->start();
}

void Mailbox::onTimeout(uint64_t id) {
  std::unique_lock lock(mutex_);
  if (const ObjectTransfer* receive = inbox_.posted(id)) {
    return inbox_.reject(
        id, {ErrorCode::Timeout,
             describeReceive(*receive) + " timed out after " + describeDuration(receive->timeout) +
                 ": no message that fits has come",
             receive->peer ? std::vector{*receive->peer} : std::vector<int>()});
  }
  // Part of the message may have gone, so a send cannot end alone.
  const std::optional<Error> error = outbox_.timeoutOf(id);
  lock.unlock();
  if (error) queue_.fail(*error);
}

}  // namespace collectives
