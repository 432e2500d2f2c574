// Not part of the addon: lib/vendors/kunlun/bridge.ts compiles this against the user's SDK.
#include "bridge.h"

#include <bkcl.h>
#include <xpu/runtime.h>

#include <type_traits>

namespace collectives_bridge {
namespace {

template <typename Plain>
Plain toVendor(Plain plain) {
  return plain;
}
// This converts to a pointer whether or not the header declares the parameter const.
auto toVendor(const void* input) { return const_cast<void*>(input); }
auto toVendor(BridgeContext context) { return reinterpret_cast<BKCLContext_t>(context.handle); }
auto toVendor(BridgeContext* context) { return reinterpret_cast<BKCLContext_t*>(&context->handle); }
auto toVendor(BridgeStream stream) { return reinterpret_cast<XPUStream>(stream.handle); }
auto toVendor(BridgeStream* stream) { return reinterpret_cast<XPUStream*>(&stream->handle); }
// XPUEvent is a void*. It is not named here, since a header without events lacks it.
auto toVendor(BridgeEvent event) { return event.handle; }
auto toVendor(BridgeEvent* event) { return &event->handle; }
auto toVendor(BridgeId* id) { return reinterpret_cast<BKCLUniqueId*>(id); }
auto toVendor(const BridgeId* id) { return toVendor(const_cast<BridgeId*>(id)); }
auto toVendor(BridgeType type) { return static_cast<BKCLDataType>(type.value); }
auto toVendor(BridgeOp op) { return static_cast<BKCLOp>(op.value); }
auto toVendor(BridgeCopyKind kind) { return static_cast<decltype(XPU_HOST_TO_DEVICE)>(kind.value); }

static_assert(sizeof(BKCLContext_t) == sizeof(void*) && sizeof(XPUStream) == sizeof(void*));
static_assert(BKCL_SUCCESS == 0);

// Sets the function pointer if the headers declare a function that takes its arguments, and returns
// whether they do.
template <typename Call, typename Result, typename... Plain>
auto bindFunction(Result (*&slot)(Plain...), Call call) {
  constexpr bool declared = std::is_invocable_v<Call, decltype(toVendor(std::declval<Plain>()))...>;
  if constexpr (declared) {
    static const Call kCall = call;
    slot = [](Plain... plain) { return static_cast<Result>(kCall(toVendor(plain)...)); };
  }
  return std::bool_constant<declared>();
}

template <typename Enum, typename Slot, typename Read>
void bindEnumerator(Slot& slot, Read read) {
  if constexpr (std::is_invocable_v<Read, Enum>) slot = {1, static_cast<int>(read(Enum()))};
}

// The preprocessor sees neither functions nor enumerators. In these generic lambdas a missing name
// is no error until it is used.
#define OPTIONAL_FUNCTION(slot, name) \
  bindFunction(table.slot, [](auto... given) -> decltype(name(given...)) { return name(given...); })

#define REQUIRED_FUNCTION(slot, name)                                    \
  do {                                                                   \
    [[maybe_unused]] auto declared = OPTIONAL_FUNCTION(slot, name);      \
    static_assert(decltype(declared)::value,                             \
                  "this SDK has no " #name " that we know how to call"); \
  } while (false)

#define OPTIONAL_ENUMERATOR(slot, Enum, name) \
  bindEnumerator<Enum>(                       \
      table.slot, [](auto any) -> decltype(decltype(any)::name) { return decltype(any)::name; })

void bindConstants(BridgeTable& table) {
  table.idBytes = sizeof(BKCLUniqueId);
  table.float32 = {1, BKCL_FLOAT};
  OPTIONAL_ENUMERATOR(int32, BKCLDataType, BKCL_INT32);
  OPTIONAL_ENUMERATOR(int64, BKCLDataType, BKCL_INT64);
  OPTIONAL_ENUMERATOR(float16, BKCLDataType, BKCL_FLOAT16);
  OPTIONAL_ENUMERATOR(bfloat16, BKCLDataType, BKCL_BFLOAT16);

  table.add = {1, BKCL_ADD};
  OPTIONAL_ENUMERATOR(product, BKCLOp, BKCL_PRODUCT);
  OPTIONAL_ENUMERATOR(max, BKCLOp, BKCL_MAX);
  OPTIONAL_ENUMERATOR(min, BKCLOp, BKCL_MIN);
  OPTIONAL_ENUMERATOR(avg, BKCLOp, BKCL_AVG);

  OPTIONAL_ENUMERATOR(invalidArgument, BKCLResult_t, BKCL_INVALID_ARGUMENT);
  OPTIONAL_ENUMERATOR(runtimeError, BKCLResult_t, BKCL_RUNTIME_ERROR);
  OPTIONAL_ENUMERATOR(systemError, BKCLResult_t, BKCL_SYSTEM_ERROR);
  OPTIONAL_ENUMERATOR(internalError, BKCLResult_t, BKCL_INTERNAL_ERROR);

  table.hostToDevice = {XPU_HOST_TO_DEVICE};
  table.deviceToHost = {XPU_DEVICE_TO_HOST};
  table.deviceToDevice = {XPU_DEVICE_TO_DEVICE};
  table.model = {1, XPUATTR_MODEL};
  OPTIONAL_ENUMERATOR(pciAddress, decltype(XPUATTR_MODEL), XPUATTR_PCI_ADDRESS);
  table.noDeviceMemory = XPUERR_NOMEM;
  table.noHostMemory = XPUERR_NOCPUMEM;
  table.notSupported = XPUERR_NOSUPPORT;
  table.unknownToDriver = XPUERR_NOIOC;
}

// A LACKS_ macro says that the header declares a function which the library does not define.
void bindCollectives(BridgeTable& table) {
  REQUIRED_FUNCTION(getUniqueId, bkcl_get_unique_id);
  REQUIRED_FUNCTION(initRank, bkcl_init_rank);
  REQUIRED_FUNCTION(destroyContext, bkcl_destroy_context);
  REQUIRED_FUNCTION(allReduce, bkcl_all_reduce);
  REQUIRED_FUNCTION(broadcast, bkcl_broadcast);
  REQUIRED_FUNCTION(allGather, bkcl_all_gather);
  REQUIRED_FUNCTION(send, bkcl_send);
  REQUIRED_FUNCTION(recv, bkcl_recv);
  table.groupStart = [] { return static_cast<int>(bkcl_group_start()); };
  table.groupEnd = [] { return static_cast<int>(bkcl_group_end()); };
#ifndef LACKS_bkcl_reduce
  OPTIONAL_FUNCTION(reduce, bkcl_reduce);
#endif
#ifndef LACKS_bkcl_reduce_scatter
  OPTIONAL_FUNCTION(reduceScatter, bkcl_reduce_scatter);
#endif
#ifndef LACKS_bkcl_all_to_all
  OPTIONAL_FUNCTION(allToAll, bkcl_all_to_all);
#endif
}

void bindRuntime(BridgeTable& table) {
  REQUIRED_FUNCTION(setDevice, xpu_set_device);
  REQUIRED_FUNCTION(currentDevice, xpu_current_device);
  REQUIRED_FUNCTION(deviceFree, xpu_free);
  REQUIRED_FUNCTION(copy, xpu_memcpy);
  REQUIRED_FUNCTION(streamCreate, xpu_stream_create);
  REQUIRED_FUNCTION(streamDestroy, xpu_stream_destroy);
  REQUIRED_FUNCTION(wait, xpu_wait);
  table.deviceAttribute = [](uint64_t* value, BridgeAttribute attribute, int device) -> int {
    return xpu_device_get_attr(value, static_cast<decltype(XPUATTR_MODEL)>(attribute.value),
                               device);
  };
  table.deviceMalloc = [](void** address, uint64_t bytes) -> int {
    return xpu_malloc(address, bytes, XPU_MEM_MAIN);
  };
#ifndef LACKS_xpu_device_count
  OPTIONAL_FUNCTION(deviceCount, xpu_device_count);
#endif
#ifndef LACKS_xpu_memcpy_async
  OPTIONAL_FUNCTION(copyAsync, xpu_memcpy_async);
#endif
#if !defined(LACKS_xpu_host_alloc) && !defined(LACKS_xpu_host_free)
  OPTIONAL_FUNCTION(hostAlloc, xpu_host_alloc);
  OPTIONAL_FUNCTION(hostFree, xpu_host_free);
#endif
#if !defined(LACKS_xpu_event_create) && !defined(LACKS_xpu_event_record) && \
    !defined(LACKS_xpu_event_wait) && !defined(LACKS_xpu_event_destroy)
  OPTIONAL_FUNCTION(eventCreate, xpu_event_create);
  OPTIONAL_FUNCTION(eventRecord, xpu_event_record);
  OPTIONAL_FUNCTION(eventWait, xpu_event_wait);
  OPTIONAL_FUNCTION(eventDestroy, xpu_event_destroy);
#endif
#ifndef LACKS_xpu_get_runtime_version
  OPTIONAL_FUNCTION(runtimeVersion, xpu_get_runtime_version);
#endif
  OPTIONAL_FUNCTION(describeStatus, xpu_strerror);
  OPTIONAL_FUNCTION(describeModel, xpu_device_model_str);
}

}  // namespace
}  // namespace collectives_bridge

extern "C" __attribute__((visibility("default"))) void collectivesBkclBridge(BridgeTable* table) {
  *table = {};
  collectives_bridge::bindConstants(*table);
  collectives_bridge::bindCollectives(*table);
  collectives_bridge::bindRuntime(*table);
}
