// One Kunlun card.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "backends/ccl/bkcl/sdk.h"
#include "device/device.h"
#include "util/event_queue.h"

namespace collectives::bkcl {

class KunlunDevice final : public Device {
 public:
  KunlunDevice(const Sdk& sdk, int number) : sdk_(sdk), number_(number) {}

  std::string name() const override;
  std::byte* allocate(size_t bytes) override;
  void release(std::byte* address) noexcept override;
  std::byte* allocateHost(size_t bytes) override;
  void releaseHost(std::byte* address) noexcept override;
  std::unique_ptr<Stream> openStream() override;

  const Sdk& sdk() const { return sdk_; }
  int number() const { return number_; }

  // Makes this the calling thread's current device for good. Call it only on a thread of our own.
  void bindThread() const;

  // Whether an address inside memory from allocateHost is pinned.
  bool isPinned(const std::byte* address) const;

 private:
  const Sdk& sdk_;
  const int number_;
  mutable std::mutex mutex_;
  std::map<const std::byte*, size_t> unpinned_;  // address and length
};

class KunlunStream final : public Stream {
 public:
  explicit KunlunStream(const KunlunDevice& device);
  ~KunlunStream() override;
  KunlunStream(const KunlunStream&) = delete;
  KunlunStream& operator=(const KunlunStream&) = delete;

  void copy(Direction direction, std::byte* to, const std::byte* from, size_t bytes) override;
  bool poll() override;

  BridgeStream handle() const { return handle_; }

 private:
  const KunlunDevice& device_;
  BridgeStream handle_{};
};

// The events of one stream. Use them on a thread that is bound to the card.
class KunlunEvents {
 public:
  explicit KunlunEvents(const KunlunDevice& device);
  ~KunlunEvents();
  KunlunEvents(const KunlunEvents&) = delete;
  KunlunEvents& operator=(const KunlunEvents&) = delete;

  // Returns whether both the runtime and the card's driver have events.
  bool areSupported() const { return !events_.all().empty(); }

  bool empty() const { return events_.empty(); }
  void record(BridgeStream stream);
  void waitForOldest();

 private:
  const KunlunDevice& device_;
  EventQueue<BridgeEvent> events_;
};

}  // namespace collectives::bkcl
