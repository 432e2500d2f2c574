// The one Gaudi card of this process.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "backends/ccl/hccl/synapse.h"
#include "device/device.h"
#include "util/event_queue.h"

namespace collectives::hccl {

class GaudiDevice final : public Device {
 public:
  explicit GaudiDevice(Synapse& synapse) : synapse_(synapse) {}

  std::string name() const override;
  std::byte* allocate(size_t bytes) override;
  void release(std::byte* address) noexcept override;
  std::byte* allocateHost(size_t bytes) override;
  void releaseHost(std::byte* address) noexcept override;
  std::unique_ptr<Stream> openStream() override;

  Synapse& synapse() const { return synapse_; }

  // Counts one allocation, stream or communicator on the card, so that the card is not released
  // while it is in use.
  template <typename Create>
  void addUser(const Create& create) {
    if (users_++ < 0) throw Error(ErrorCode::Closed, "The card was released as the process exits");
    try {
      create();
    } catch (...) {
      removeUser();
      throw;
    }
  }
  void removeUser() noexcept { --users_; }

  // Calls a function that releases something, and returns whether it succeeded. A broken library is
  // not called, since it can hang for minutes.
  template <typename Function, typename... Arguments>
  bool tryRelease(const Function& function, Arguments... arguments) const noexcept {
    return !synapse_.isBroken() && deferred().attempt([&] { function(arguments...); });
  }

  // Returns whether nothing uses the card. If so, nothing can use it from now on.
  bool retire() noexcept;

  // A process has one card, and Synapse always calls it 0.
  static constexpr DeviceId kDevice = 0;

 private:
  Synapse& synapse_;
  std::atomic<int64_t> users_{0};  // negative once retired
};

class GaudiStream final : public Stream {
 public:
  explicit GaudiStream(GaudiDevice& device);
  ~GaudiStream() override;
  GaudiStream(const GaudiStream&) = delete;
  GaudiStream& operator=(const GaudiStream&) = delete;

  void copy(Direction direction, std::byte* to, const std::byte* from, size_t bytes) override;
  bool poll() override;

  // As in Collectives.
  void recordEvent();
  bool pollEvent();

  // The stream's handle, for a call that queues work on it.
  StreamHandle forWork() {
    progress_ = Progress::Queued;
    return handle_;
  }

 private:
  enum class Progress { Idle, Queued, Recorded };

  bool isReached(EventHandle event) const;

  GaudiDevice& device_;
  StreamHandle handle_ = nullptr;
  EventHandle end_ = nullptr;  // once recorded, follows the last work
  Progress progress_ = Progress::Idle;
  EventQueue<EventHandle> events_;
};

}  // namespace collectives::hccl
