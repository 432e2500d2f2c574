#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "core/call.h"
#include "device/device.h"
#include "runtime/task.h"

namespace collectives {

// Runs a card's reads, writes and releases in the background. Any thread may use it.
//
// They run one at a time, but a copy takes its place only once its dependencies are met, so one
// that waits for a peer holds up nothing else. If the library never finishes a copy, that copy
// keeps its thread and its stream, and the others get new ones.
class CopyQueue : public std::enable_shared_from_this<CopyQueue> {
 public:
  explicit CopyQueue(std::shared_ptr<Device> device);
  CopyQueue(const CopyQueue&) = delete;
  CopyQueue& operator=(const CopyQueue&) = delete;
  ~CopyQueue();

  // Makes a task for `submit`. At least one side is on the card.
  std::shared_ptr<Task> makeCopy(Buffer to, Buffer from, size_t bytes);
  void submit(const std::shared_ptr<Task>& copy);

  // Drops `memory` in the background.
  void release(std::shared_ptr<void> memory);
  // Blocks until that has been done. It gives up after a while, since the library may hold a
  // release back for work that is waiting for a peer.
  void awaitReleases() const;

  // Returns whether there is nothing that could run now.
  bool idle();

 private:
  class Worker;
  struct Job;
  struct Copy;
  struct Release;

  void onReady(std::shared_ptr<Job> job);
  void runNext();

  const std::shared_ptr<Device> device_;
  std::shared_ptr<Worker> worker_;  // used only by the thread that has set busy_

  std::mutex mutex_;
  std::deque<std::shared_ptr<Job>> ready_;
  bool busy_ = false;
  std::atomic<size_t> pendingReleases_{0};
};

}  // namespace collectives
