// The collectives. Each function returns the id of its
// completion, or undefined if the call has already finished. One that throws has done nothing.

#include <utility>

#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"
#include "binding/packed_args.h"
#include "util/sizes.h"

namespace collectives::binding {
namespace {

// Returns the size of one block.
size_t blockBytes(const Call& call, const Group& group, const Operand& input,
                  const Operand& output) {
  const CollectiveShape shape = shapeOf(call.collective);
  const size_t inputs =
      shape.isSource(group.rank(), call.root) ? shape.inputBlocks(group.size()) : 0;
  const size_t outputs =
      shape.isDestination(group.rank(), call.root) ? shape.outputBlocks(group.size()) : 0;
  const size_t bytes =
      inputs == 1 ? input.bytes : output.bytes / (shape.blockPerSource ? outputs : 1);
  if (inputs > 0) requireLength(input, bytes * inputs);
  if (outputs > 0) requireLength(output, bytes * outputs);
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
  const int rank = handle.communicator->group().rank();
  if (!args.inPlace() && !call.hasOwnPieceInPlace(rank)) requireApart(input, output);
  call.name.clear();
  if (arguments.Length() > 4) call.name = textOf(arguments[4]);

  if (handle.tryOnCaller(*handle.spare, args, call.bytes)) {
    if (handle.mayReturnAtOnce(args)) return {};
    return Handle::completeLater(env, std::exchange(handle.spare, nullptr));
  }
  return handle.submit(env, std::exchange(handle.spare, nullptr), input, output, call.reads(rank),
                       call.writes(rank));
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

  define<refuse>(exports, "refuse");
  define<callObject>(exports, "callObject");
  define<split>(exports, "split");
}

}  // namespace collectives::binding
