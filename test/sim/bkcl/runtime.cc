// libxpurt: cards, their memory and their streams.
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "bkcl/internals.h"
#include "core/process.h"

using namespace standin;
using collectives::Direction;

namespace {

// The real runtime's codes come with either sign.
constexpr int kSign = STAND_IN_XRE >= 5 ? 1 : -1;
constexpr Library kRuntime{kSign * XPUERR_ABNORMAL, kSign* XPUERR_INVALID_PARAM};

thread_local int currentDevice = 0;

// The runtime numbers only the visible cards.
const std::vector<int>& visibleCards() {
  static const auto& visible = *[] {
    const char* list = std::getenv("XPULINK_VISIBLE_DEVICES");
    if (!list) list = std::getenv("XPU_VISIBLE_DEVICES");
    if (!list && STAND_IN_XRE >= 5) list = std::getenv("CUDA_VISIBLE_DEVICES");
    auto* indices = new std::vector<int>;
    for (const std::string& entry : split(list ? list : "", ',')) {
      const size_t index = std::strtoul(entry.c_str(), nullptr, 10);
      if (index < hostCards().size()) indices->push_back(int(index));
    }
    for (size_t index = 0; !list && index < hostCards().size(); ++index)
      indices->push_back(int(index));
    // The order of the OAM modules differs from host to host. Here it swaps neighbours from 2 on.
    const char* order = std::getenv("CUDA_DEVICE_ORDER");
    if (STAND_IN_XRE >= 5 && order && std::strcmp(order, "OAM_ID") == 0) {
      for (int& index : *indices) {
        if (index >= 2 && size_t(index ^ 1) < hostCards().size()) index ^= 1;
      }
    }
    return indices;
  }();
  return visible;
}

const CardInfo& cardInfoOf(int device) {
  if (device < 0 || size_t(device) >= visibleCards().size()) {
    throw Status{kSign * XPUERR_INVALID_DEVICE, "no such card"};
  }
  return hostCards()[visibleCards()[device]];
}

Direction directionOf(XPUMemcpyKind kind) {
  if (kind == XPU_DEVICE_TO_HOST) return Direction::Download;
  if (kind == XPU_HOST_TO_DEVICE) return Direction::Upload;
  require(kind == XPU_DEVICE_TO_DEVICE, "no such kind of copy");
  return Direction::WithinDevice;
}

std::byte* viewOf(const void* address, size_t bytes, bool onHost) {
  const auto* start = static_cast<const std::byte*>(address);
  if (!onHost) return currentCard().memory().translate(start, bytes);
  require(start && !currentCard().memory().holds(start, 1), "the host's side is not host memory");
  return const_cast<std::byte*>(start);
}

void waitFor(const StreamPoint& point) {
  const auto stream = point.stream.lock();
  if (stream && !stream->waitFor(point.position, bkclDeadline())) {
    throw Status{kSign * XPUERR_TIMEOUT, "the work timed out or was aborted"};
  }
}

int giveVersion(const char* function, uint32_t* major, uint32_t* minor) {
  return serve(kRuntime, function, [&] {
    *major = STAND_IN_XRE;
    *minor = STAND_IN_XRE >= 5 ? 0 : 33;
  });
}

}  // namespace

Device& standin::currentCard() { return Device::at(cardInfoOf(currentDevice).index); }

Stream& standin::currentStream(XPUStream stream) {
  if (stream) return currentCard().stream(stream);
  static auto& defaults = *new std::map<int, std::shared_ptr<Stream>>;
  return *defaults.emplace(currentDevice, std::make_shared<Stream>()).first->second;
}

Deadline standin::bkclDeadline() {
  static const char* const seconds = std::getenv("BKCL_TIMEOUT");
  if (!seconds) return {};
  return std::chrono::steady_clock::now() + std::chrono::seconds(std::atol(seconds));
}

int xpu_get_driver_version(uint32_t* major, uint32_t* minor) {
  return giveVersion(__func__, major, minor);
}

int xpu_get_runtime_version(uint32_t* major, uint32_t* minor) {
  return giveVersion(__func__, major, minor);
}

int xpu_device_count(int* count) {
  return serve(kRuntime, __func__, [&] { *count = int(visibleCards().size()); });
}

int xpu_current_device(int* device) {
  return serve(kRuntime, __func__, [&] { *device = currentDevice; });
}

int xpu_set_device(int device) {
  return serve(kRuntime, __func__, [&] {
    Device::at(cardInfoOf(device).index);  // Selecting a card makes a context on it.
    currentDevice = device;
  });
}

int xpu_device_get_attr(uint64_t* value, XPUDeviceAttr attribute, int device) {
  return serve(kRuntime, __func__, [&] {
    // XRE 5 reads the current context, whatever device it is given.
    const CardInfo& info =
        STAND_IN_XRE >= 5 ? hostCards()[currentCard().index()] : cardInfoOf(device);
    if (attribute == XPUATTR_PCI_ADDRESS) {
      *value = std::stoul(split(info.busId, ':').at(1), nullptr, 16) << 8;
    } else if (attribute == XPUATTR_MODEL) {
      *value = STAND_IN_XRE >= 5 ? KL3 : R200;
    } else {
      require(attribute == XPUATTR_MEM_MAIN_CAPACITY, "no such attribute");
      *value = Device::at(info.index).memory().capacity();
    }
  });
}

int xpu_malloc(void** out, uint64_t bytes, XPUMemoryKind kind) {
  return serve(kRuntime, __func__, [&] {
    require(kind == XPU_MEM_MAIN, "only main memory is simulated");
    *out = currentCard().allocate(bytes);
    if (!*out) throw Status{kSign * XPUERR_NOMEM, "the card is full"};
  });
}

int xpu_free(void* address) {
  return serve(kRuntime, __func__, [&] { currentCard().release(address); });
}

int xpu_host_alloc(void** out, uint64_t bytes, unsigned flags) {
  return serve(kRuntime, __func__, [&] {
    require(flags == 0, "the flags must be 0");
    if (hasQuirk("no-pinning")) throw Status{kSign * XPUERR_NOCPUMEM, "the driver cannot pin"};
    *out = currentCard().pin(bytes);
    if (!*out) throw Status{kSign * XPUERR_NOCPUMEM, "the host is full"};
  });
}

int xpu_host_free(void* address) {
  return serve(kRuntime, __func__, [&] { currentCard().unpin(address, false); });
}

// It takes any host memory, and waits for no stream.
int xpu_memcpy(void* to, const void* from, uint64_t bytes, XPUMemcpyKind kind) {
  return serve(kRuntime, __func__, [&] {
    const Direction direction = directionOf(kind);
    require(bytes > 0, "what a copy of nothing does is unknown");
    const Range target{viewOf(to, bytes, direction == Direction::Download), bytes};
    const Range source{viewOf(from, bytes, direction == Direction::Upload), bytes};
    require(!target.overlaps(source), "the source and the destination overlap");
    std::memcpy(const_cast<std::byte*>(target.start), source.start, bytes);
  });
}

#if STAND_IN_XRE >= 5
int xpu_memcpy_async(void* to, const void* from, uint64_t bytes, XPUMemcpyKind kind,
                     XPUStream stream) {
  return serve(kRuntime, __func__, [&] {
    require(bytes > 0, "what a copy of nothing does is unknown");
    require(bytes <= 340'000'000, "the copy is too long to be asynchronous");
    currentStream(stream).push(currentCard().copy(directionOf(kind), to, from, bytes));
  });
}
#endif

int xpu_stream_create(XPUStream* stream) {
  return serve(kRuntime, __func__,
               [&] { *stream = static_cast<XPUStream>(currentCard().openStream()); });
}

int xpu_stream_destroy(XPUStream stream) {
  return serve(kRuntime, __func__, [&] { currentCard().closeStream(stream); });
}

int xpu_wait(XPUStream stream) {
  return serve(kRuntime, __func__, [&] { waitFor(currentStream(stream).end()); });
}

int xpu_event_create(XPUEvent* event) {
  return serve(kRuntime, __func__, [&] {
    if (hasQuirk("no-events")) throw Status{kSign * XPUERR_NOIOC, "the driver has no events"};
    *event = currentCard().addEvent();
  });
}

int xpu_event_record(XPUEvent event, XPUStream stream) {
  return serve(kRuntime, __func__,
               [&] { currentCard().event(event).point = currentStream(stream).end(); });
}

// It waits for the latest record, and returns at once if there has been none.
int xpu_event_wait(XPUEvent event) {
  return serve(kRuntime, __func__, [&] { waitFor(currentCard().event(event).point); });
}

int xpu_event_destroy(XPUEvent event) {
  return serve(kRuntime, __func__, [&] { currentCard().removeEvent(event); });
}
