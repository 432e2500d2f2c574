#include "binding/operand.h"

#include <dlfcn.h>

#include <utility>

#include "binding/environment.h"
#include "core/host_allocation.h"

namespace collectives::binding {
namespace {

napi_value arrayBufferOf(napi_env env, napi_value array) {
  napi_value buffer = nullptr;
  napi_get_typedarray_info(env, array, nullptr, nullptr, nullptr, &buffer, nullptr);
  return buffer;
}

bool isDetached(napi_env env, napi_value array) {
  bool detached = false;
  napi_is_detached_arraybuffer(env, arrayBufferOf(env, array), &detached);
  return detached;
}

}  // namespace

DeviceView::Allocation::Allocation(Napi::Env env, std::shared_ptr<std::byte> memory,
                                   size_t ownedBytes)
    : env(env), memory(std::move(memory)), ownedBytes(static_cast<int64_t>(ownedBytes)) {
  int64_t total = 0;
  napi_adjust_external_memory(env, this->ownedBytes, &total);
}

void DeviceView::Allocation::free() {
  int64_t total = 0;
  if (ownedBytes > 0) napi_adjust_external_memory(env, -std::exchange(ownedBytes, 0), &total);
  memory.reset();
}

Operand::Operand(napi_env env, napi_value value, DType dtype) : value(value) {
  size_t length = 0;
  void* data = nullptr;
  if (napi_get_typedarray_info(env, value, nullptr, &length, &data, nullptr, nullptr) == napi_ok) {
    if (length == 0 && isDetached(env, value)) {
      throw Error(ErrorCode::InvalidArgument,
                  "An array's buffer is detached, as after a transfer to another thread. Pass an "
                  "array that this thread still owns");
    }
    buffer = {static_cast<std::byte*>(data), false};
    bytes = length * sizeOf(dtype);
  } else if (napi_get_value_external(env, value, &data) == napi_ok) {
    view = static_cast<const DeviceView*>(data);
    if (view->allocation->memory.use_count() == 0) {
      throw Error(ErrorCode::InvalidArgument,
                  "A DeviceArray's memory has been freed. Call free() only after its last use");
    }
    buffer = {view->address, true};
    bytes = view->bytes;
  }
}

bool Operand::overlaps(const Operand& other) const {
  return buffer.onDevice == other.buffer.onDevice && bytes > 0 && other.bytes > 0 &&
         buffer.address < other.buffer.address + other.bytes &&
         other.buffer.address < buffer.address + bytes;
}

void requireLength(const Operand& array, size_t bytes) {
  if (array.bytes == bytes) return;
  throw Error(ErrorCode::InvalidArgument,
              "An array changed its length while the call's arguments were being read");
}

void requireApart(const Operand& input, const Operand& output) {
  if (!input.overlaps(output)) return;
  throw Error(ErrorCode::InvalidArgument,
              "The call's two arrays overlap. Pass arrays that share no memory or, where the call "
              "has an in-place form, exactly this rank's own piece of the other");
}

// A reference to an ArrayBuffer does not keep its memory through a transfer; only V8's own pointer
// does. This is v8::ArrayBuffer::GetBackingStore, whose `this` is the napi_value.
std::shared_ptr<void> backingStoreOf(Napi::Env env, napi_value arrayBuffer) {
  using Getter = std::shared_ptr<void> (*)(napi_value);
  static const auto getter =
      reinterpret_cast<Getter>(dlsym(RTLD_DEFAULT, "_ZN2v811ArrayBuffer15GetBackingStoreEv"));
  return getter != nullptr && Environment::of(env).pinsArrays ? getter(arrayBuffer) : nullptr;
}

bool pin(Napi::Env env, std::vector<std::shared_ptr<void>>& owners, const Operand& operand) {
  if (operand.bytes == 0) return true;
  if (operand.view != nullptr) {
    owners.push_back(operand.view->allocation->memory);
    return true;
  }
  // Node frees the memory of alloc() when its thread ends, whoever holds V8's pointer.
  if (auto block = HostAllocation::containing(operand.buffer.address))
    owners.push_back(std::move(block));
  if (auto store = backingStoreOf(env, arrayBufferOf(env, operand.value))) {
    owners.push_back(std::move(store));
    return true;
  }
  Environment& environment = Environment::of(env);
  if (!std::exchange(environment.hasWarnedOfPinning, true)) {
    environment.completions->onWarning(
        "This runtime does not let node-collectives keep an array's memory alive. Do not transfer "
        "or detach a buffer, or terminate its thread, until the calls on it have settled");
  }
  return false;
}

}  // namespace collectives::binding
