// The functions that make ArrayBuffers over memory of ours.
#include <memory>
#include <utility>

#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"

namespace collectives::binding {
namespace {

// Returns undefined where the runtime forbids external memory, as Electron does.
Napi::Value externalBuffer(Napi::Env env, std::byte* data, size_t bytes,
                           std::shared_ptr<void> owner) {
  auto held = std::make_unique<std::shared_ptr<void>>(std::move(owner));
  const auto release = [](napi_env, void*, void* hint) {
    delete static_cast<std::shared_ptr<void>*>(hint);
  };
  napi_value buffer = nullptr;
  if (napi_create_external_arraybuffer(env, data, bytes, release, held.get(), &buffer) != napi_ok) {
    return env.Undefined();
  }
  static_cast<void>(held.release());
  return {env, buffer};
}

// (handle, bytes). Returns undefined if the caller should make an ordinary array.
Napi::Value allocate(const Arguments& arguments) {
  Environment& environment = Environment::of(arguments.Env());
  const size_t bytes = longOf(arguments[1]);
  environment.reclaimer.beforeAllocating(bytes);
  const auto block = std::make_shared<std::shared_ptr<HostAllocation>>(
      unwrap<Handle>(arguments[0]).communicator->backend().allocate(bytes));
  if (!*block) return {};
  const Napi::Value buffer = externalBuffer(arguments.Env(), (*block)->data(), bytes, block);
  if (buffer.IsUndefined()) return buffer;

  // The backing store outlives the buffer if a transfer has moved it to another.
  if (const std::shared_ptr<void> store = backingStoreOf(arguments.Env(), buffer)) {
    environment.reclaimer.track(
        [weakBlock = std::weak_ptr(block), weakStore = std::weak_ptr(store)] {
          if (!weakStore.expired()) return false;
          if (const auto held = weakBlock.lock()) held->reset();
          return true;
        });
  }
  return buffer;
}

// (array, dtype). Returns a second buffer over the array's memory, which a transfer of the first
// does not detach, or undefined if there can be none.
Napi::Value alias(const Arguments& arguments) {
  const Napi::Env env = arguments.Env();
  const Operand array(env, arguments[0], static_cast<DType>(integerOf(arguments[1])));
  const auto owners = std::make_shared<std::vector<std::shared_ptr<void>>>();
  if (array.bytes == 0 || !pin(env, *owners, array)) return {};
  return externalBuffer(env, array.buffer.address, array.bytes, owners);
}

}  // namespace

void defineMemory(Napi::Object exports) {
  define<allocate>(exports, "allocate");
  define<alias>(exports, "alias");
}

}  // namespace collectives::binding
