// A communicator's life, and whatever else takes no place in its order.
#include "binding/handle.h"

#include <utility>

#include "backends/ccl/backend.h"
#include "binding/environment.h"
#include "binding/exports.h"

namespace collectives::binding {

Napi::Value Handle::create(Napi::Env env, std::shared_ptr<Communicator> communicator,
                           Duration timeout) {
  Environment::of(env).own(communicator);
  auto handle = std::make_unique<Handle>();
  handle->communicator = std::move(communicator);
  handle->timeout = timeout;
  return wrap(env, std::move(handle));
}

Handle::~Handle() {
  if (communicator) communicator->close();
}

std::shared_ptr<DeviceContext> Handle::device() const {
  const auto* backend = dynamic_cast<CclBackend*>(&communicator->backend());
  return backend != nullptr ? backend->device() : nullptr;
}

Napi::Value Handle::submit(Napi::Env env, std::shared_ptr<Task> task, const PinnedBuffers& pinned) {
  const Napi::Value id = Environment::of(env).expect(env, *task);
  task->timeout = timeout;
  if (sabotage) task->thrown = std::exchange(sabotage, nullptr);
  if (pinned.extents().empty()) {
    communicator->submit(std::move(task));
  } else {
    device()->submit(communicator, std::move(task), pinned.extents());
  }
  return id;
}

namespace {

// Settles when its communicator has let go of everything.
struct Farewell final : Task {
  bool run(Waiter& /*waiter*/) override { return true; }
};

Communicator& communicatorOf(const Arguments& arguments) {
  return *unwrap<Handle>(arguments[0]).communicator;
}

Napi::Value place(const Arguments& arguments) {
  const Group& group = communicatorOf(arguments).group();
  Napi::Object place = Napi::Object::New(arguments.Env());
  place.Set("rank", group.rank());
  place.Set("hosts",
            arrayOf(arguments.Env(), group.members(), [](auto& member) { return member.host; }));
  return place;
}

Napi::Value allocate(const Arguments& arguments) {
  const std::shared_ptr<HostAllocation> block =
      communicatorOf(arguments).backend().allocate(longOf(arguments[1]));
  if (!block) return {};
  auto owner = std::make_unique<std::shared_ptr<HostAllocation>>(block);
  const auto release = [](napi_env, void*, void* hint) {
    delete static_cast<std::shared_ptr<HostAllocation>*>(hint);
  };
  napi_value buffer = nullptr;
  // Electron forbids external memory; the caller then takes the ordinary kind.
  if (napi_create_external_arraybuffer(arguments.Env(), block->data(), block->bytes(), release,
                                       owner.get(), &buffer) != napi_ok) {
    return {};
  }
  static_cast<void>(owner.release());
  return {arguments.Env(), buffer};
}

Napi::Value abort(const Arguments& arguments) {
  communicatorOf(arguments).abort(textOf(arguments[1]));
  return {};
}

Napi::Value fail(const Arguments& arguments) {
  const auto code = static_cast<ErrorCode>(integerOf(arguments[1]));
  communicatorOf(arguments).fail({code, textOf(arguments[2]), vectorOf(arguments[3], integerOf)});
  return {};
}

Napi::Value close(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  // A communicator that has failed has told its cause, which a second error would only hide.
  const std::shared_ptr<DeviceContext> device =
      handle.communicator->failed() ? nullptr : handle.device();
  const std::shared_ptr<Communicator> communicator = std::move(handle.communicator);
  const std::shared_ptr<Task> notice = std::make_shared<Farewell>();
  const Napi::Value id = Environment::of(arguments.Env()).expect(arguments.Env(), *notice);
  communicator->whenTornDown([notice, card = device ? device->card() : nullptr] {
    notice->handler->settled(notice, card ? card->deferred().take() : std::nullopt);
  });
  communicator->close();
  return id;
}

Napi::Value sabotage(const Arguments& arguments) {
  Communicator& communicator = communicatorOf(arguments);
  const std::string how = textOf(arguments[1]);
  if (how == "stall") {
    communicator.stall();
  } else if (how == "failNext") {
    unwrap<Handle>(arguments[0]).sabotage =
        std::make_exception_ptr(backendError("The mock's collective", 1, "as failNext() asked"));
  } else if (const auto mesh = communicator.group().mesh()) {
    mesh->disconnect();
  }
  return {};
}

Napi::Value route(const Arguments& arguments) {
  const auto dtype = static_cast<DType>(integerOf(arguments[1]));
  const auto op = static_cast<ReduceOp>(integerOf(arguments[2]));
  return Napi::String::New(arguments.Env(), communicatorOf(arguments).backend().route(dtype, op));
}

Napi::Value traffic(const Arguments& arguments) {
  const Backend::ByteCounts counts = communicatorOf(arguments).backend().traffic();
  Napi::Object traffic = Napi::Object::New(arguments.Env());
  traffic.Set("movedBytes", static_cast<double>(counts.movedBytes));
  traffic.Set("sharedBytes", static_cast<double>(counts.sharedBytes));
  return traffic;
}

}  // namespace

void defineCommunicator(Napi::Object exports) {
  define<place>(exports, "place");
  define<allocate>(exports, "allocate");
  define<abort>(exports, "abort");
  define<fail>(exports, "fail");
  define<close>(exports, "close");
  define<sabotage>(exports, "sabotage");
  define<route>(exports, "route");
  define<traffic>(exports, "traffic");
}

}  // namespace collectives::binding
