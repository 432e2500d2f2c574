// From a roster of ranks to an open communicator.
#include <optional>
#include <utility>

#include "backends/ccl/backend.h"
#include "backends/ccl/bkcl/vendor.h"
#include "backends/ccl/hccl/vendor.h"
#include "backends/ccl/mock/vendor.h"
#include "backends/ccl/mpi/bootstrap.h"
#include "backends/ccl/mpi/vendor.h"
#include "backends/cpu/backend.h"
#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"

namespace collectives::binding {
namespace {

using ListenerHandle = std::unique_ptr<Listener>;

std::optional<std::string> hostOf(Napi::Value value) {
  return value.IsUndefined() ? std::nullopt : std::optional(textOf(value));
}

// The mock's one "library" is the vendor that it is like.
Vendor& load(const std::string& backend, Napi::Value list) {
  const std::vector<std::string> libraries = vectorOf(list, textOf);
  if (backend == "bkcl") return loadBkcl(libraries);
  if (backend == "hccl") return loadHccl(libraries);
  if (backend == "mpi") return loadMpi(libraries);
  return mockVendor(libraries.empty() ? "" : libraries.front());
}

std::unique_ptr<Backend> createBackend(Napi::Object plan) {
  const std::string name = textOf(plan.Get("backend"));
  if (name == "cpu") return createCpuBackend();
  const CclBackend::Settings settings{integerOf(plan.Get("card")), flagOf(plan.Get("check")),
                                      flagOf(plan.Get("reproducible"))};
  return std::make_unique<CclBackend>(load(name, plan.Get("libraries")), settings);
}

PeerAddress peerAddressOf(Napi::Value value) {
  const auto contact = value.As<Napi::Object>();
  return {hostOf(contact.Get("host")), textOf(contact.Get("door")),
          textOf(contact.Get("ourTicket")), textOf(contact.Get("theirTicket"))};
}

Napi::Value libraryVersion(const Arguments& arguments) {
  return Napi::String::New(arguments.Env(), load(textOf(arguments[0]), arguments[1]).version());
}

Napi::Value peerOf(const Arguments& arguments) {
  const std::optional<ucred> credentials = collectives::peerOf(integerOf(arguments[0]));
  if (!credentials) return {};
  Napi::Object peer = Napi::Object::New(arguments.Env());
  peer.Set("pid", credentials->pid);
  peer.Set("uid", credentials->uid);
  return peer;
}

Napi::Value listen(const Arguments& arguments) {
  auto listener = std::make_unique<Listener>(hostOf(arguments[0]));
  Napi::Object listening = Napi::Object::New(arguments.Env());
  listening.Set("door", listener->port());
  listening.Set("handle",
                wrap(arguments.Env(), std::make_unique<ListenerHandle>(std::move(listener))));
  return listening;
}

Napi::Value stopListening(const Arguments& arguments) {
  unwrap<ListenerHandle>(arguments[0]).reset();
  return {};
}

Napi::Value create(const Arguments& arguments) {
  const auto plan = arguments[0].As<Napi::Object>();
  const int rank = integerOf(plan.Get("rank"));
  std::vector<Group::Member> members;
  for (const int host : vectorOf(plan.Get("hosts"), integerOf)) {
    members.push_back({static_cast<int>(members.size()), 0, host});
  }
  auto group = std::make_unique<Group>(std::make_shared<Mesh>(rank));
  group->setMembers(std::move(members), rank);
  return Handle::create(arguments.Env(),
                        Communicator::create(std::move(group), createBackend(plan)),
                        durationOf(plan.Get("timeout")));
}

// (handle, timeout, entrance, contacts), without the last two for a job of one rank
Napi::Value open(const Arguments& arguments) {
  Communicator& communicator = *unwrap<Handle>(arguments[0]).communicator;
  auto task = std::make_shared<OpenTask>(communicator);
  task->timeout = durationOf(arguments[1]);
  if (!arguments[2].IsUndefined()) {
    task->listener = std::move(unwrap<ListenerHandle>(arguments[2]));
    task->addresses = vectorOf(arguments[3], peerAddressOf);
  }
  const Napi::Value id = Environment::of(arguments.Env()).expect(arguments.Env(), *task);
  communicator.submit(std::move(task));
  return id;
}

// (library, text, rank, size, timeout)
Napi::Value shareThroughMpi(const Arguments& arguments) {
  auto task = std::make_shared<mpi::ShareTask>();
  task->library = textOf(arguments[0]);
  task->text = textOf(arguments[1]);
  task->rank = integerOf(arguments[2]);
  task->size = integerOf(arguments[3]);
  task->timeout = durationOf(arguments[4]);
  Environment& environment = Environment::of(arguments.Env());
  const Napi::Value id = environment.expect(arguments.Env(), *task);
  environment.own(mpi::ShareTask::launch(std::move(task)));
  return id;
}

}  // namespace

void defineJoining(Napi::Object exports) {
  define<libraryVersion>(exports, "libraryVersion");
  define<peerOf>(exports, "peerOf");
  define<listen>(exports, "listen");
  define<stopListening>(exports, "stopListening");
  define<create>(exports, "create");
  define<open>(exports, "open");
  define<shareThroughMpi>(exports, "shareThroughMpi");
}

}  // namespace collectives::binding
