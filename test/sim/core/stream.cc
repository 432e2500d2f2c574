#include "core/stream.h"

#include <algorithm>
#include <iterator>
#include <thread>
#include <utility>

#include "core/process.h"

namespace standin {

Occupancy& occupancy() {
  static Occupancy total;
  return total;
}

StreamPoint Stream::push(Work work) {
  queue_.push_back(std::move(work));
  if (queue_.back().duration.count() > 0) occupy(queue_.back().duration);
  return end();
}

// A card starts work as soon as the work before it ends, whether or not the host is looking. So the
// time is booked when the work is queued.
void Stream::occupy(Clock::duration duration) {
  const Clock::time_point now = Clock::now();
  while (!endTimes_.empty() && endTimes_.begin()->second <= now) endTimes_.erase(endTimes_.begin());
  const Clock::time_point start = endTimes_.empty() ? now : endTimes_.rbegin()->second;
  endTimes_[end().position] = start + duration;

  Occupancy& total = occupancy();
  if (total.busy.count() == 0) total.first = start;
  total.busy += duration;
  total.last = std::max(total.last, start + duration);
}

Clock::time_point Stream::timeOf(uint64_t position) const {
  const auto later = endTimes_.upper_bound(position);
  return later == endTimes_.begin() ? Clock::time_point() : std::prev(later)->second;
}

Stream::Blocker Stream::advanceTo(uint64_t position) {
  for (; finished_ < position; ++finished_) {
    Work& work = queue_.front();
    if (const auto earlier = work.after.stream.lock(); earlier && earlier.get() != this) {
      if (Blocker blocker = earlier->advanceTo(work.after.position); blocker.interconnect) {
        return blocker;
      }
    }
    const uint32_t wakeups = work.interconnect ? work.interconnect->wakeups() : 0;
    if ((work.interconnect && work.interconnect->aborted) || !work.advance())
      return {work.interconnect, wakeups};
    queue_.pop_front();
  }
  return {};
}

bool Stream::poll() {
  advanceTo(std::exchange(polled_, end().position));
  return idle() && timeOf(finished_) <= Clock::now();
}

bool Stream::waitFor(uint64_t position, Deadline deadline) {
  const auto keepAlive = shared_from_this();
  for (;;) {
    const auto [interconnect, wakeups] = advanceTo(position);
    if (!interconnect) break;
    if (interconnect->aborted || !interconnect->sleep(wakeups, deadline)) return false;
  }
  const Clock::time_point time = timeOf(position);
  if (time > Clock::now()) sleepUnlocked([&] { std::this_thread::sleep_until(time); });
  return true;
}

bool Stream::touches(const Range& range) const {
  for (const Work& work : queue_) {
    for (const Range& touched : work.touches) {
      if (touched.overlaps(range)) return true;
    }
  }
  return false;
}

bool Stream::uses(const Interconnect& interconnect) const {
  for (const Work& work : queue_) {
    if (work.interconnect.get() == &interconnect) return true;
  }
  return false;
}

}  // namespace standin
