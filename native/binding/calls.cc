// The collectives. Each function returns the id of its
// completion, or undefined if the call has already finished. One that throws has done nothing.
#include <algorithm>
#include <utility>

#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"
#include "binding/packed_args.h"
#include "util/sizes.h"

namespace collectives::binding {
namespace {

Error invalid(const std::string& message) { return {ErrorCode::InvalidArgument, message}; }

// Returns the size of one block. TypeScript has checked the lengths, but a program's getter may
// have shrunk a buffer since then.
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
    throw invalid("An array changed its length while the call's arguments were being read");
  }
  if (input.overlaps(output) &&
      (input.buffer.address != output.buffer.address || input.bytes != output.bytes)) {
    throw invalid("The call's two arrays partly overlap. Pass arrays that share no memory");
  }
  return bytes;
}

// Has `task` wait for the earlier copies of its memory, and later copies wait for it.
void order(const Handle& handle, Task& task, std::vector<Access> accesses) {
  const auto isEmpty = [](const Access& access) { return access.bytes == 0; };
  accesses.erase(std::remove_if(accesses.begin(), accesses.end(), isEmpty), accesses.end());
  if (accesses.empty()) return;
  task.dependencies =
      handle.device()->accessOrder().addCall({handle.communicator.get(), -1}, accesses);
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

  if (handle.tryOnCaller(*handle.spare, args, call.bytes)) {
    if (handle.mayReturnAtOnce(args)) return {};
    return Handle::completeLater(env, std::exchange(handle.spare, nullptr));
  }
  std::shared_ptr<Task> task = std::exchange(handle.spare, nullptr);
  pin(env, task->keepAlive, input);
  if (!args.inPlace()) pin(env, task->keepAlive, output);
  if (handle.device()) {
    // A broadcast has one array, which its root only reads and the other ranks only write.
    const bool reads =
        shapeOf(call.collective).isSource(handle.communicator->group().rank(), call.root);
    const bool writes = call.collective != CollectiveType::Broadcast || !reads;
    order(
        handle, *task,
        {{input.buffer, input.bytes, reads, false}, {output.buffer, output.bytes, false, writes}});
  }
  return handle.submit(env, std::move(task));
}

void requireDisjoint(const std::vector<Operand>& arrays) {
  std::vector<std::pair<uintptr_t, size_t>> starts;
  starts.reserve(arrays.size());
  for (size_t index = 0; index < arrays.size(); ++index) {
    const Operand& array = arrays[index];
    if (array.bytes > 0) starts.emplace_back(array.buffer.interval(array.bytes).begin, index);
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

  if (handle.tryOnCaller(*task, args, call.bytes)) {
    return handle.mayReturnAtOnce(args) ? Napi::Value() : Handle::completeLater(env, task);
  }
  const bool hasDevice = handle.device() != nullptr;
  std::vector<Access> accesses;
  for (const Operand& array : arrays) {
    pin(env, task->keepAlive, array);
    if (hasDevice) accesses.push_back({array.buffer, array.bytes, true, true});
  }
  order(handle, *task, std::move(accesses));
  return handle.submit(env, std::move(task));
}

// (handle, packed, reason)
Napi::Value refuse(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  auto task = std::make_shared<CollectiveTask>(*handle.communicator);
  PackedArgs(unsignedOf(arguments[1])).fill(task->call);
  task->call.refusal = textOf(arguments[2]);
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

// (handle, color, key, name, the child's timeout)
Napi::Value split(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  auto task = std::make_shared<SplitTask>(*handle.communicator);
  if (!arguments[1].IsUndefined()) task->color = longOf(arguments[1]);
  task->key = longOf(arguments[2]);
  task->name = textOf(arguments[3]);
  task->childTimeout = durationOf(arguments[4]);
  return handle.submit(arguments.Env(), std::move(task));
}

}  // namespace

void defineCalls(Napi::Object exports) {
  define<call>(exports, "call");
  define<callList>(exports, "callList");
  define<refuse>(exports, "refuse");
  define<callObject>(exports, "callObject");
  define<split>(exports, "split");
}

}  // namespace collectives::binding
