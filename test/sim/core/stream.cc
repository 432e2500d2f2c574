#include "core/stream.h"

#include <utility>

namespace standin {

StreamPoint Stream::push(Work work) {
  queue_.push_back(std::move(work));
  return end();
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
  return idle();
}

bool Stream::wait(Deadline deadline) {
  const auto keepAlive = shared_from_this();
  const uint64_t position = end().position;
  for (;;) {
    const auto [interconnect, wakeups] = advanceTo(position);
    if (!interconnect) return true;
    if (interconnect->aborted || !interconnect->sleep(wakeups, deadline)) return false;
  }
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
