#include "backends/ccl/bkcl/device.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <iterator>
#include <new>
#include <optional>

#include "util/sizes.h"

namespace collectives::bkcl {
namespace {

constexpr std::align_val_t kPage{4096};
// The runtime takes no more than about 340 MB in one asynchronous copy.
constexpr size_t kMaxAsyncCopyBytes = 256 * kMiB;

// Selects a card for one scope. The current device belongs to the thread, and a framework on that
// thread expects to find its own still selected. Card 0 is the exception: the runtime reports it
// for a thread that has selected none, and selecting it would make a context on another rank's
// card.
class DeviceGuard {
 public:
  explicit DeviceGuard(const KunlunDevice& device) : device_(device) {
    device.sdk().checkRuntime("xpu_current_device", device.sdk().currentDevice(&previous_));
    if (previous_ != device.number()) device.bindThread();
  }
  ~DeviceGuard() {
    if (previous_ == 0 || previous_ == device_.number()) return;
    const Sdk& sdk = device_.sdk();
    device_.deferred().attempt(
        [&] { sdk.checkRuntime("xpu_set_device", sdk.setDevice(previous_)); });
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  const KunlunDevice& device_;
  int previous_ = 0;
};

// Selecting the card can safely be tried again, but not `function`, which may have done its work.
template <typename Handle>
void dispose(const KunlunDevice& device, const char* name, int (*function)(Handle),
             Handle handle) noexcept {
  std::optional<DeviceGuard> current;
  for (int tries = 2; tries > 0 && !current; --tries) {
    device.deferred().attempt([&] { current.emplace(device); });
  }
  if (current)
    device.deferred().attempt([&] { device.sdk().checkRuntime(name, function(handle)); });
}

bool meansFull(const Sdk& sdk, int status) {
  return std::abs(status) == sdk.noDeviceMemory || std::abs(status) == ENOMEM;
}

std::byte* nonNull(void* address, const char* function) {
  if (address != nullptr) return static_cast<std::byte*>(address);
  throw Error(ErrorCode::Backend,
              std::string(function) +
                  " succeeded with a null address. That happens when a process has loaded two "
                  "copies of libxpucuda.so: take all of the libraries from one install");
}

bool meansUnsupported(const Sdk& sdk, int status) {
  return std::abs(status) == sdk.notSupported || std::abs(status) == sdk.unknownToDriver;
}

// A stock K200 driver cannot pin, and says that the host has no memory.
bool meansCannotPin(const Sdk& sdk, int status) {
  return meansFull(sdk, status) || std::abs(status) == sdk.noHostMemory ||
         meansUnsupported(sdk, status);
}

}  // namespace

void KunlunDevice::bindThread() const {
  sdk_.checkRuntime("xpu_set_device", sdk_.setDevice(number_));
}

std::string KunlunDevice::name() const {
  const DeviceGuard current(*this);  // XRE 5 describes the current device, whichever is named.
  uint64_t model = 0;
  sdk_.checkRuntime("xpu_device_get_attr", sdk_.deviceAttribute(&model, sdk_.model, number_));
  if (sdk_.describeModel == nullptr) return "Kunlun model " + std::to_string(model);
  return std::string("Kunlun ") + sdk_.describeModel(static_cast<int>(model));
}

std::byte* KunlunDevice::allocate(size_t bytes) {
  const DeviceGuard current(*this);
  void* address = nullptr;
  const int status = sdk_.deviceMalloc(&address, bytes);
  if (meansFull(sdk_, status)) {
    throw Error(ErrorCode::OutOfMemory,
                "The card has no room for " + std::to_string(bytes) +
                    " bytes: " + sdk_.runtimeFailure("xpu_malloc", status).message +
                    ". Free some of its arrays");
  }
  sdk_.checkRuntime("xpu_malloc", status);
  return nonNull(address, "xpu_malloc");
}

void KunlunDevice::release(std::byte* address) noexcept {
  dispose<void*>(*this, "xpu_free", sdk_.deviceFree, address);
}

// The runtime copies ordinary memory too, only slower.
std::byte* KunlunDevice::allocateHost(size_t bytes) {
  if (sdk_.hostAlloc != nullptr && sdk_.hostFree != nullptr) {
    const DeviceGuard current(*this);
    void* pinned = nullptr;
    const int status = sdk_.hostAlloc(&pinned, bytes, 0);
    if (status == 0) return nonNull(pinned, "xpu_host_alloc");
    if (!meansCannotPin(sdk_, status)) throw sdk_.runtimeFailure("xpu_host_alloc", status);
  }
  auto* address = static_cast<std::byte*>(operator new(bytes, kPage));
  const std::lock_guard lock(mutex_);
  unpinned_[address] = bytes;
  return address;
}

void KunlunDevice::releaseHost(std::byte* address) noexcept {
  if (isPinned(address)) return dispose<void*>(*this, "xpu_host_free", sdk_.hostFree, address);
  const std::lock_guard lock(mutex_);
  unpinned_.erase(address);
  operator delete(address, kPage);
}

bool KunlunDevice::isPinned(const std::byte* address) const {
  const std::lock_guard lock(mutex_);
  const auto after = unpinned_.upper_bound(address);
  if (after == unpinned_.begin()) return true;
  const auto [start, bytes] = *std::prev(after);
  return address >= start + bytes;
}

std::unique_ptr<Stream> KunlunDevice::openStream() { return std::make_unique<KunlunStream>(*this); }

KunlunStream::KunlunStream(const KunlunDevice& device) : device_(device) {
  const DeviceGuard current(device);
  device.sdk().checkRuntime("xpu_stream_create", device.sdk().streamCreate(&handle_));
}

KunlunStream::~KunlunStream() {
  dispose(device_, "xpu_stream_destroy", device_.sdk().streamDestroy, handle_);
}

void KunlunStream::copy(Direction direction, std::byte* to, const std::byte* from, size_t bytes) {
  const Sdk& sdk = device_.sdk();
  const bool upload = direction == Direction::Upload;
  const bool within = direction == Direction::WithinDevice;
  const BridgeCopyKind kind = within   ? sdk.deviceToDevice
                              : upload ? sdk.hostToDevice
                                       : sdk.deviceToHost;

  const DeviceGuard current(device_);
  if (sdk.copyAsync != nullptr && (within || device_.isPinned(upload ? from : to))) {
    for (size_t done = 0; done < bytes; done += kMaxAsyncCopyBytes) {
      const size_t piece = std::min(kMaxAsyncCopyBytes, bytes - done);
      sdk.checkRuntime("xpu_memcpy_async",
                       sdk.copyAsync(to + done, from + done, piece, kind, handle_));
    }
    return;
  }
  // xpu_memcpy knows no stream, so it would overtake the copies that are queued on this one.
  if (sdk.copyAsync != nullptr) poll();
  sdk.checkRuntime("xpu_memcpy", sdk.copy(to, from, bytes, kind));
}

// The runtime cannot query a stream, only wait for it.
bool KunlunStream::poll() {
  const DeviceGuard current(device_);
  device_.sdk().checkRuntime("xpu_wait", device_.sdk().wait(handle_));
  return true;
}

// The runtime declares events for every card, but a K200's driver has none. Only trying can tell.
KunlunEvents::KunlunEvents(const KunlunDevice& device) : device_(device) {
  const Sdk& sdk = device.sdk();
  if (!sdk.eventCreate || !sdk.eventRecord || !sdk.eventWait || !sdk.eventDestroy) return;
  BridgeEvent event{};
  const int status = sdk.eventCreate(&event);
  if (meansUnsupported(sdk, status)) return;
  sdk.checkRuntime("xpu_event_create", status);
  events_.add(event);
}

KunlunEvents::~KunlunEvents() {
  for (const BridgeEvent event : events_.all()) {
    dispose(device_, "xpu_event_destroy", device_.sdk().eventDestroy, event);
  }
}

// A wait lasts until every record of its event has been reached. So an event is recorded again only
// after it has been waited for.
void KunlunEvents::record(BridgeStream stream) {
  const Sdk& sdk = device_.sdk();
  if (events_.isFull()) {
    BridgeEvent event{};
    sdk.checkRuntime("xpu_event_create", sdk.eventCreate(&event));
    events_.add(event);
  }
  events_.push([&](BridgeEvent event) {
    sdk.checkRuntime("xpu_event_record", sdk.eventRecord(event, stream));
  });
}

void KunlunEvents::waitForOldest() {
  device_.sdk().checkRuntime("xpu_event_wait", device_.sdk().eventWait(events_.front()));
  events_.pop();
}

}  // namespace collectives::bkcl
