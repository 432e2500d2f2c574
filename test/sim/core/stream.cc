#include "core/stream.h"

#include <utility>

namespace standin {

Mark Stream::push(Work work) {
  queue_.push_back(std::move(work));
  return end();
}

Stream::Obstacle Stream::advanceTo(uint64_t position) {
  for (; finished_ < position; ++finished_) {
    Work& work = queue_.front();
    if (const auto earlier = work.after.stream.lock(); earlier && earlier.get() != this) {
      if (Obstacle obstacle = earlier->advanceTo(work.after.position); obstacle.fabric) {
        return obstacle;
      }
    }
    const uint32_t rings = work.fabric ? work.fabric->rings() : 0;
    if ((work.fabric && work.fabric->aborted) || !work.advance()) return {work.fabric, rings};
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
    const auto [fabric, rings] = advanceTo(position);
    if (!fabric) return true;
    if (fabric->aborted || !fabric->sleep(rings, deadline)) return false;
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

bool Stream::uses(const Fabric& fabric) const {
  for (const Work& work : queue_) {
    if (work.fabric.get() == &fabric) return true;
  }
  return false;
}

}  // namespace standin
