// The functions behind Device and DeviceArray.
#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"

namespace collectives::binding {
namespace {

// The pointer is weak, because only communicators and arrays may keep a card acquired.
using DeviceHandle = std::weak_ptr<DeviceContext>;

std::shared_ptr<DeviceContext> deviceIn(Napi::Value handle) {
  if (auto device = unwrap<DeviceHandle>(handle).lock()) return device;
  throw Error(ErrorCode::Closed,
              "This card has been released, since all its communicators were closed and all "
              "its arrays freed. Use the device of an open communicator");
}

Napi::Value viewOf(Napi::Env env, std::shared_ptr<std::byte> memory, size_t bytes,
                   size_t ownedBytes) {
  std::byte* address = memory.get();
  auto allocation = std::make_shared<DeviceView::Allocation>(env, std::move(memory), ownedBytes);
  return wrap(env, std::make_unique<DeviceView>(DeviceView{std::move(allocation), address, bytes}));
}

Napi::Value deviceOf(const Arguments& arguments) {
  const std::shared_ptr<DeviceContext> device = unwrap<Handle>(arguments[0]).device();
  if (!device) return {};
  Napi::Object description = Napi::Object::New(arguments.Env());
  description.Set("handle", wrap(arguments.Env(), std::make_unique<DeviceHandle>(device)));
  description.Set("name", device->device()->name());
  return description;
}

Napi::Value isHeld(const Arguments& arguments) {
  return Napi::Boolean::New(arguments.Env(), !unwrap<DeviceHandle>(arguments[0]).expired());
}

Napi::Value allocateOnDevice(const Arguments& arguments) {
  const size_t bytes = longOf(arguments[1]);
  return viewOf(arguments.Env(), deviceIn(arguments[0])->allocate(bytes), bytes, bytes);
}

Napi::Value wrapOnDevice(const Arguments& arguments) {
  bool lossless = false;
  auto* address =
      reinterpret_cast<std::byte*>(arguments[1].As<Napi::BigInt>().Uint64Value(&lossless));
  return viewOf(arguments.Env(), {deviceIn(arguments[0]), address}, longOf(arguments[2]), 0);
}

Napi::Value subview(const Arguments& arguments) {
  auto view = std::make_unique<DeviceView>(*Operand(arguments.Env(), arguments[0]).view);
  view->address += longOf(arguments[1]);
  view->bytes = longOf(arguments[2]);
  return wrap(arguments.Env(), std::move(view));
}

Napi::Value addressOf(const Arguments& arguments) {
  const Operand array(arguments.Env(), arguments[0]);
  return Napi::BigInt::New(arguments.Env(), reinterpret_cast<uint64_t>(array.buffer.address));
}

Napi::Value freeOnDevice(const Arguments& arguments) {
  unwrap<DeviceView>(arguments[0]).allocation->free();
  return {};
}

// (device, to, from, dtype, timeout)
Napi::Value copy(const Arguments& arguments) {
  const Napi::Env env = arguments.Env();
  const auto dtype = static_cast<DType>(integerOf(arguments[3]));
  const Operand to(env, arguments[1], dtype);
  const Operand from(env, arguments[2], dtype);
  const std::shared_ptr<DeviceContext> device = deviceIn(arguments[0]);
  std::shared_ptr<Task> task =
      device->makeCopy(to.buffer, from.buffer, std::min(to.bytes, from.bytes));
  task->timeout = durationOf(arguments[4]);
  task->keepAlive.push_back(device);
  PinnedBuffers pinned;
  pinned.pin(env, *task, to);
  pinned.pin(env, *task, from);
  const Napi::Value id = Environment::of(env).expect(env, *task);
  device->submitCopy(std::move(task), pinned.extents());
  return id;
}

}  // namespace

void defineDevice(Napi::Object exports) {
  define<deviceOf>(exports, "deviceOf");
  define<isHeld>(exports, "isHeld");
  define<allocateOnDevice>(exports, "allocateOnDevice");
  define<wrapOnDevice>(exports, "wrapOnDevice");
  define<subview>(exports, "subview");
  define<addressOf>(exports, "addressOf");
  define<freeOnDevice>(exports, "freeOnDevice");
  define<copy>(exports, "copy");
}

}  // namespace collectives::binding
