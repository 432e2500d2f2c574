#include "comm/clock_sync.h"

#include <utility>

#include "transport/wire.h"

namespace collectives {
namespace {

constexpr int kTripsInRound = 16;
constexpr Duration kRoundInterval = 10s;

}  // namespace

void ClockSync::start(std::shared_ptr<Trace> trace) {
  if (group_.members()[0].host == group_.members()[group_.rank()].host) return;
  {
    const std::lock_guard lock(mutex_);
    trace_ = std::move(trace);
  }
  onAlarm();
}

void ClockSync::onAlarm() {
  if (queue_.failed()) return;
  const std::lock_guard lock(mutex_);
  setAlarm({queue_.share(), static_cast<AlarmHandler*>(this)}, Clock::now() + kRoundInterval);
  if (tripsLeft_ > 0) return;  // Rank 0 has stopped answering.
  ++round_;
  tripsLeft_ = kTripsInRound;
  shortestTrip_ = kForever;
  ask();
}

void ClockSync::ask() {
  group_.send(0, {Message::Kind::Clock, Writer().put(group_.rank()).put(Clock::now()).take(), {}});
}

// A reply is the query, followed by the time on rank 0.
void ClockSync::takeMessages() {
  while (const std::optional<Message> message = group_.takeFromAny(Message::Kind::Clock)) {
    const Instant now = Clock::now();
    Reader reader(message->bytes);
    const int asker = reader.get<int>();
    if (group_.rank() == 0) {
      group_.send(asker, {Message::Kind::Clock, message->bytes + Writer().put(now).take(), {}});
      continue;
    }
    const Duration trip = now - reader.get<Instant>();
    const Instant midway = now - trip / 2;
    const std::lock_guard lock(mutex_);
    if (--tripsLeft_ > 0) ask();
    if (trip >= shortestTrip_) continue;
    shortestTrip_ = trip;
    trace_->addNote(JsonObject()
                        .set("type", "clock")
                        .set("round", round_)
                        .set("at", midway.time_since_epoch() / 1us)
                        .set("offset", (reader.get<Instant>() - midway) / 1us)
                        .set("error", trip / 2us + 1));
  }
}

}  // namespace collectives
