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

// Gives a view to JavaScript. The memory is freed once all its views have been garbage-collected.
Napi::Value expose(Napi::Env env, DeviceView view) {
  const std::shared_ptr<DeviceView::Allocation> allocation = view.allocation;
  const Napi::Value value = wrap(env, std::make_unique<DeviceView>(std::move(view)));
  ++allocation->views;
  Environment::of(env).reclaimer.track(
      [weak = std::weak_ptr(allocation),
       reference = std::make_shared<Napi::Reference<Napi::Value>>(Napi::Weak(value))] {
        const auto held = weak.lock();
        if (!held || held->memory.use_count() == 0) return true;
        const Napi::HandleScope scope(reference->Env());
        if (!reference->Value().IsEmpty()) return false;
        if (--held->views == 0) held->free();
        return true;
      });
  return value;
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
  Environment::of(arguments.Env()).reclaimer.beforeAllocating(bytes);
  return viewOf(arguments.Env(), deviceIn(arguments[0])->allocate(bytes), bytes, bytes);
}

Napi::Value wrapOnDevice(const Arguments& arguments) {
  Environment::of(arguments.Env()).reclaimer.beforeAllocating(0);
  bool lossless = false;
  auto* address =
      reinterpret_cast<std::byte*>(arguments[1].As<Napi::BigInt>().Uint64Value(&lossless));
  return viewOf(arguments.Env(), {deviceIn(arguments[0]), address}, longOf(arguments[2]), 0);
}

Napi::Value subview(const Arguments& arguments) {
  Environment::of(arguments.Env()).reclaimer.beforeAllocating(0);
  DeviceView view = *Operand(arguments.Env(), arguments[0]).view;
  view.address += longOf(arguments[1]);
  view.bytes = longOf(arguments[2]);
  return expose(arguments.Env(), std::move(view));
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
  if (!(to.buffer == from.buffer)) requireApart(from, to);
  const size_t bytes = std::min(to.bytes, from.bytes);
  const std::shared_ptr<Task> task = device->copyQueue().makeCopy(to.buffer, from.buffer, bytes);
  task->timeout = durationOf(arguments[4]);
  task->keepAlive.push_back(device);
  pin(env, task->keepAlive, to);
  pin(env, task->keepAlive, from);
  task->dependencies = device->accessOrder().addCopy(to.buffer, from.buffer, bytes);
  const Napi::Value id = Environment::of(env).expect(env, *task);
  device->copyQueue().submit(task);
  return id;
}

}  // namespace

Napi::Value viewOf(Napi::Env env, std::shared_ptr<std::byte> memory, size_t bytes,
                   size_t ownedBytes) {
  std::byte* address = memory.get();
  auto allocation = std::make_shared<DeviceView::Allocation>(env, std::move(memory), ownedBytes);
  return expose(env, {std::move(allocation), address, bytes});
}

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
