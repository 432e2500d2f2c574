// The calls that take a turn in a communicator's order. Each function returns the id of its
// completion, or undefined if the call has already finished. One that throws has done nothing.
#include <algorithm>
#include <ctime>
#include <utility>

#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"
#include "binding/packed_args.h"
#include "util/sizes.h"

namespace collectives::binding {
namespace {

// A hand-off to the background costs as much as moving a megabyte, so short calls avoid it.
constexpr Budget kSyncBudget{kForever, 2ms};
constexpr Budget kAsyncBudget{700us, 300us};
constexpr size_t kMaxCallerBytes = 4 * kMiB;

// A loop that awaits promises which are already resolved starves the event loop. So once in each
// tick of the kernel's coarse clock, which is the cheapest to read, a call completes through the
// CompletionQueue even though it has finished.
bool mustYield(Handle& handle) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const int64_t tick = now.tv_sec * 1'000'000'000 + now.tv_nsec;
  return std::exchange(handle.lastYield, tick) != tick;
}

bool tryOnCaller(Handle& handle, Task& task, PackedArgs args, size_t bytes) {
  if (args.blocking()) return handle.communicator->tryOnCaller(task, kSyncBudget);
  return bytes <= kMaxCallerBytes && handle.communicator->tryOnCaller(task, kAsyncBudget);
}

bool mayReturnAtOnce(Handle& handle, PackedArgs args) {
  return args.blocking() || !(mustYield(handle) || args.hasPendingCalls());
}

Napi::Value completeLater(Napi::Env env, const std::shared_ptr<Task>& finished) {
  const Napi::Value id = Environment::of(env).expect(env, *finished);
  finished->handler->onComplete(finished, std::nullopt);
  return id;
}

Error invalid(const std::string& message) { return {ErrorCode::InvalidArgument, message}; }

// Returns the size of one block. TypeScript has checked the lengths, but by asking the arrays, and
// a subclass can answer what it likes.
size_t blockBytes(const Call& call, const Group& group, const Operand& input,
                  const Operand& output) {
  const CollectiveShape shape = shapeOf(call.collective);
  const size_t inputs =
      shape.isSource(group.rank(), call.root) ? shape.inputBlocks(group.size()) : 0;
  const size_t outputs =
      shape.isDestination(group.rank(), call.root) ? shape.outputBlocks(group.size()) : 0;
  const size_t bytes =
      inputs == 1 ? input.bytes : output.bytes / (shape.blockPerSource ? outputs : 1);
  if ((inputs > 0 && input.bytes != bytes * inputs) ||
      (outputs > 0 && output.bytes != bytes * outputs)) {
    throw invalid("An array's length property does not tell its real length");
  }
  if (input.overlaps(output) &&
      (input.buffer.address != output.buffer.address || input.bytes != output.bytes)) {
    throw invalid("The call's two arrays partly overlap. Pass arrays that share no memory");
  }
  return bytes;
}

// (handle, packed, input, output, name)
Napi::Value call(const Arguments& arguments) {
  const Napi::Env env = arguments.Env();
  auto& handle = unwrap<Handle>(arguments[0]);
  const PackedArgs args(unsignedOf(arguments[1]));
  const Operand input(env, arguments[2], args.dtype());
  const Operand output = args.inPlace() ? input : Operand(env, arguments[3], args.dtype());

  if (!handle.spare) handle.spare = std::make_shared<CollectiveTask>(*handle.communicator);
  Call& call = handle.spare->call;
  args.fill(call);
  call.bytes = blockBytes(call, handle.communicator->group(), input, output);
  call.input = input.buffer;
  call.output = output.buffer;
  call.name.clear();
  if (arguments.Length() > 4) call.name = textOf(arguments[4]);

  if (tryOnCaller(handle, *handle.spare, args, call.bytes)) {
    if (mayReturnAtOnce(handle, args)) return {};
    return completeLater(env, std::exchange(handle.spare, nullptr));
  }
  PinnedBuffers pinned;
  pinned.pin(env, *handle.spare, input);
  if (!args.inPlace()) pinned.pin(env, *handle.spare, output);
  return handle.submit(env, std::exchange(handle.spare, nullptr), pinned);
}

void requireDisjoint(const std::vector<Operand>& arrays) {
  // Card addresses come after all of the host's, which never use the top bit.
  std::vector<std::pair<uintptr_t, size_t>> starts;
  starts.reserve(arrays.size());
  for (size_t index = 0; index < arrays.size(); ++index) {
    const auto [address, onDevice] = arrays[index].buffer;
    const uintptr_t side = onDevice ? ~(UINTPTR_MAX >> 1U) : 0;
    if (arrays[index].bytes > 0)
      starts.emplace_back(reinterpret_cast<uintptr_t>(address) | side, index);
  }
  if (!std::is_sorted(starts.begin(), starts.end())) std::sort(starts.begin(), starts.end());
  const auto clash = std::adjacent_find(starts.begin(), starts.end(), [&](auto a, auto b) {
    return arrays[a.second].overlaps(arrays[b.second]);
  });
  if (clash == starts.end()) return;
  const auto [first, second] = std::minmax(clash[0].second, clash[1].second);
  throw invalid("Arrays " + std::to_string(first) + " and " + std::to_string(second) +
                " of the list overlap. Pass arrays that share no memory");
}

// (handle, packed, dtypes, name, ...arrays). Arguments are read far faster than an Array's
// elements, but their number is limited, so the arrays of a long list come in one Array.
Napi::Value callList(const Arguments& arguments) {
  constexpr size_t kFirstArray = 4;
  const Napi::Env env = arguments.Env();
  auto& handle = unwrap<Handle>(arguments[0]);
  const PackedArgs args(unsignedOf(arguments[1]));
  const auto codes = arguments[2].As<Napi::Uint8Array>();
  const DType* dtypes = reinterpret_cast<const DType*>(codes.Data());
  const size_t count = codes.ElementLength();
  const bool spread = arguments.Length() == kFirstArray + count;
  std::vector<Operand> arrays;
  arrays.reserve(count);
  for (uint32_t index = 0; index < count; ++index) {
    arrays.emplace_back(env,
                        spread ? arguments[kFirstArray + index]
                               : arguments[kFirstArray].As<Napi::Array>().Get(index),
                        dtypes[index]);
  }
  requireDisjoint(arrays);

  auto task = std::make_shared<CollectiveTask>(*handle.communicator);
  Call& call = task->call;
  args.fill(call);
  call.name = textOf(arguments[3]);
  call.list.emplace().reserve(arrays.size());
  for (const Operand& array : arrays) call.append(array.buffer, *dtypes++, array.bytes);

  if (tryOnCaller(handle, *task, args, call.bytes)) {
    return mayReturnAtOnce(handle, args) ? Napi::Value() : completeLater(env, task);
  }
  PinnedBuffers pinned;
  for (const Operand& array : arrays) pinned.pin(env, *task, array);
  return handle.submit(env, std::move(task), pinned);
}

Batch& openBatch(Handle& handle) {
  if (!handle.transfers) handle.transfers = std::make_shared<BatchTask>(*handle.communicator);
  return handle.transfers->batch;
}

// (handle, packed, array, name). It adds to the open batch, which starts at `flush`.
Napi::Value transfer(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  Transfer transfer;
  PackedArgs(unsignedOf(arguments[1])).fill(transfer.call);
  const Operand array(arguments.Env(), arguments[2], transfer.call.dtype);
  transfer.call.bytes = array.bytes;
  transfer.call.input = transfer.call.output = array.buffer;
  transfer.call.name = textOf(arguments[3]);

  for (size_t index = 0; index < handle.transferred.size(); ++index) {
    if (array.overlaps(handle.transferred[index]) &&
        !(transfer.outgoing() && handle.transfers->batch[index].outgoing())) {
      throw invalid(
          "Sends and receives that are issued together progress together, so an array that is "
          "being received cannot overlap another of them. Use a second array, or await the first "
          "call");
    }
  }
  openBatch(handle).push_back(std::move(transfer));
  handle.transferred.push_back(array);
  handle.batchPinned.pin(arguments.Env(), *handle.transfers, array);
  return {};
}

// (handle, packed)
Napi::Value flush(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  const PackedArgs args(unsignedOf(arguments[1]));
  std::shared_ptr<BatchTask> task = std::move(handle.transfers);
  const PinnedBuffers pinned = std::exchange(handle.batchPinned, {});
  size_t bytes = 0;
  for (const Operand& array : handle.transferred) bytes += array.bytes;
  handle.transferred.clear();

  if (!tryOnCaller(handle, *task, args, bytes))
    return handle.submit(arguments.Env(), std::move(task), pinned);
  const auto hasError = [](const Transfer& transfer) { return transfer.error.has_value(); };
  const bool clean = std::none_of(task->batch.begin(), task->batch.end(), hasError);
  return clean && mayReturnAtOnce(handle, args) ? Napi::Value()
                                                : completeLater(arguments.Env(), task);
}

// (handle, packed, reason). A send or receive joins the open batch.
Napi::Value refuse(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  Call call;
  PackedArgs(unsignedOf(arguments[1])).fill(call);
  call.refusal = textOf(arguments[2]);
  if (isP2p(call.collective)) {
    openBatch(handle).push_back({std::move(call), std::nullopt});
    handle.transferred.emplace_back();
    return {};
  }
  auto task = std::make_shared<CollectiveTask>(*handle.communicator);
  task->call = std::move(call);
  return handle.submit(arguments.Env(), std::move(task));
}

// (handle, packed, bytes, name)
Napi::Value callObject(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  auto task = std::make_shared<ObjectTask>(*handle.communicator);
  PackedArgs(unsignedOf(arguments[1])).fill(task->call);
  const Operand given(arguments.Env(), arguments[2]);
  if (given.bytes > 0)
    task->input.assign(reinterpret_cast<const char*>(given.buffer.address), given.bytes);
  task->call.name = textOf(arguments[3]);
  return handle.submit(arguments.Env(), std::move(task));
}

// (handle, color, key, name)
Napi::Value split(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  auto task = std::make_shared<SplitTask>(*handle.communicator);
  if (!arguments[1].IsUndefined()) task->color = longOf(arguments[1]);
  task->key = longOf(arguments[2]);
  task->name = textOf(arguments[3]);
  return handle.submit(arguments.Env(), std::move(task));
}

}  // namespace

void defineCalls(Napi::Object exports) {
  define<call>(exports, "call");
  define<callList>(exports, "callList");
  define<transfer>(exports, "transfer");
  define<flush>(exports, "flush");
  define<refuse>(exports, "refuse");
  define<callObject>(exports, "callObject");
  define<split>(exports, "split");
}

}  // namespace collectives::binding
