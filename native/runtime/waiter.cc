#include "runtime/waiter.h"

#include <sched.h>

#include "runtime/task.h"
#include "util/spin.h"

namespace collectives {
namespace {

// After this a peer is probably off its core, perhaps waiting for ours.
constexpr Duration kYieldAfter = 50us;

}  // namespace

bool Waiter::withinBudget(Instant now) {
  if (since_ == Instant{}) since_ = now;
  return now - since_ < budget_.total;
}

bool Waiter::watch(Doorbell& bell, Condition ready, bool crowded) {
  // Often the first yield is enough, and then the clock is not worth reading.
  if (crowded && sched_yield() == 0 && ready()) return true;
  const Instant start = Clock::now();
  for (Instant now = start; now - start < budget_.idle && withinBudget(now); now = Clock::now()) {
    const bool yielding = crowded || now - start > kYieldAfter;
    if (yielding) sched_yield();
    for (int spins = yielding ? 1 : 16; spins > 0; --spins) {
      if (ready()) return true;
      relax();
    }
    check();
  }
  if (onCaller()) return false;
  while (!bell.sleepUnless([&] { return failed() || ready(); }, kForever)) {
  }
  check();
  return true;
}

void Waiter::warn(const std::string& message) const {
  if (listener_) listener_->warn(message);
}

void Waiter::block(const Strand::Wait& wait) {
  const auto over = [&] { return failed() || wait.ready(); };
  strand_->block({over, wait.busyFor, wait.polled});
  check();
}

}  // namespace collectives
