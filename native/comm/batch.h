// Sends and receives that are issued together form a batch. It takes one turn in the call order,
// and its transfers progress together, like a group in NCCL.
#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "comm/p2p_matching.h"
#include "comm/tasks.h"

namespace collectives {

// A batch may start to run while its caller is still adding to it, and cannot end until `close`.
class BatchTask final : public CommunicatorTask {
 public:
  using CommunicatorTask::CommunicatorTask;

  // The caller's thread uses these. It may read `transfers` once the batch has succeeded.
  void add(Transfer transfer);
  void close() { closed_.store(true, std::memory_order_release); }
  const std::list<Transfer>& transfers() const { return transfers_; }

  bool run(Waiter& waiter) override;
  std::string describe() const override;
  void onEnd(const std::optional<Error>& error, bool interrupted) override;
  void onReported() override;

 private:
  struct TransferList {
    // Returns the first that has not finished, or null.
    const Transfer* oldest() {
      while (finished < all.size() && all[finished]->finished) ++finished;
      return finished < all.size() ? all[finished] : nullptr;
    }
    size_t fromOldest() const { return all.size() - finished; }

    std::vector<Transfer*> all;
    size_t finished = 0;
  };

  bool runTransfers(Waiter& waiter);
  void logTransfers(bool failed, Waiter& waiter);
  void takeAdded();
  const Transfer* mostUrgent();
  void beginReleased();
  void begin(Transfer& transfer);
  void copyToSelf(bool closed, Waiter& waiter);
  bool hasNews(bool closed) const;

  // The mutex guards the list of transfers, but not the transfers themselves.
  mutable AdaptiveMutex mutex_;
  std::list<Transfer> transfers_;
  std::optional<Error> failure_;
  std::atomic<size_t> added_{0};
  std::atomic<bool> closed_{false};
  bool anyWithSelf_ = false;

  // Only the thread that runs the task uses these.
  bool started_ = false;
  TransferList taken_;
  std::map<Duration, TransferList> byTimeout_;
  size_t timed_ = 0;              // how many of those taken have been put in byTimeout_
  std::map<int, P2pQueue> held_;  // by lane, behind a transfer that waits for a copy
  TransferList posted_;           // to the backend, and not yet counted as ended
  P2pQueue selfSends_;
  P2pQueue selfReceives_;
};

// Holds a communicator's open batch. That usually closes within microseconds, and can then run on
// the caller's thread. If it stays open for a millisecond, the watchdog's thread starts it, so that
// peers need not wait while the program computes.
class Batcher final : public AlarmHandler, public std::enable_shared_from_this<Batcher> {
 public:
  Batcher() = default;
  Batcher(const Batcher&) = delete;
  Batcher& operator=(const Batcher&) = delete;
  ~Batcher() override { cancelAlarm(*this); }

  // Only the caller's thread uses these. The batch must have its first transfer, and
  // `startsByItself` is false if it is about to close.
  void open(std::shared_ptr<BatchTask> batch, bool startsByItself);
  // Call this after adding to the open batch.
  void wake();
  // Submits the open batch, unless it has been submitted.
  void start();
  // Returns whether the batch had been submitted.
  bool close();

 private:
  void onAlarm() override;
  void startLocked();

  AdaptiveMutex mutex_;
  std::shared_ptr<BatchTask> batch_;
  std::optional<Instant> startAt_;
  bool started_ = false;
  bool hasAlarm_ = false;
};

}  // namespace collectives
