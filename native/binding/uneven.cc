// The collectives whose pieces differ in length. They return as those of calls.cc do.
#include <algorithm>
#include <cstring>
#include <utility>

#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"
#include "comm/alltoallv.h"

namespace collectives::binding {
namespace {

using Received = std::shared_ptr<std::byte>;

// What both functions are given: (handle, packed, input, output, name, counts).
struct UnevenArguments {
  explicit UnevenArguments(const Arguments& arguments)
      : handle(unwrap<Handle>(arguments[0])),
        args(unsignedOf(arguments[1])),
        input(arguments.Env(), arguments[2], args.dtype()),
        output(arguments.Env(), arguments[3], args.dtype()) {
    args.fill(call);
    call.input = input.buffer;
    call.output = output.buffer;
    call.name = textOf(arguments[4]);
    const auto counts = arguments[5].As<Napi::Float64Array>();
    for (size_t rank = 0; rank < counts.ElementLength(); ++rank)
      sizes.push_back(static_cast<size_t>(counts[rank]) * sizeOf(call.dtype));
  }

  Handle& handle;
  PackedArgs args;
  Operand input;
  Operand output;
  Call call;
  std::vector<size_t> sizes;
};

Napi::Value callUneven(const Arguments& arguments) {
  UnevenArguments given(arguments);
  Handle& handle = given.handle;
  const int rank = handle.communicator->group().rank();
  const auto task = std::make_shared<CollectiveTask>(*handle.communicator);
  Call& call = task->call = std::move(given.call);
  call.bytes = *std::max_element(given.sizes.begin(), given.sizes.end());
  call.pieces = std::make_shared<Pieces>(
      Pieces::of(shapeOf(call.collective), rank, call.root, std::move(given.sizes)));
  requireLength(given.input, extentOf(call.pieces->sent));
  requireLength(given.output, extentOf(call.pieces->received));
  if (!call.hasOwnPieceInPlace(rank)) requireApart(given.input, given.output);

  const Napi::Env env = arguments.Env();
  if (!handle.tryOnCaller(*task, given.args, call.bytes))
    return handle.submit(env, task, given.input, given.output);
  return handle.mayReturnAtOnce(given.args) ? Napi::Value() : Handle::completeLater(env, task);
}

// This returns its result in place of undefined, if it has already finished.
Napi::Value alltoallv(const Arguments& arguments) {
  UnevenArguments given(arguments);
  Handle& handle = given.handle;
  const auto task = std::make_shared<AlltoallvTask>(*handle.communicator);
  task->call = std::move(given.call);
  task->sent = endToEnd(given.sizes);
  if (!arguments[3].IsUndefined()) task->room = given.output.bytes;
  if (task->call.input.onDevice) {
    task->allocateOnDevice = [&backend = handle.communicator->backend()](size_t bytes) {
      return backend.device()->allocate(bytes);
    };
  }
  requireLength(given.input, extentOf(task->sent));
  requireApart(given.input, given.output);

  const Napi::Env env = arguments.Env();
  if (!handle.tryOnCaller(*task, given.args, given.input.bytes))
    return handle.submit(env, task, given.input, given.output);
  return handle.mayReturnAtOnce(given.args) ? resultOf(env, *task)
                                            : Handle::completeLater(env, task);
}

// (received, array). The program gets an ordinary array, which it can transfer and V8 can collect.
Napi::Value takeReceived(const Arguments& arguments) {
  const Received memory = std::move(unwrap<Received>(arguments[0]));
  const auto array = arguments[1].As<Napi::TypedArray>();
  const Operand to(arguments.Env(), array);
  if (array.ByteLength() > 0) std::memcpy(to.buffer.address, memory.get(), array.ByteLength());
  return {};
}

}  // namespace

Napi::Value resultOf(Napi::Env env, AlltoallvTask& task) {
  Napi::Object result = Napi::Object::New(env);
  result.Set("counts", arrayOf(env, task.received(), [&](Range piece) {
               return static_cast<double>(countOf(task.call.dtype, piece.length));
             }));
  if (task.room) return result;
  const size_t bytes = extentOf(task.received());
  if (task.call.input.onDevice) {
    Environment::of(env).reclaimer.beforeAllocating(bytes);
    result.Set("view", viewOf(env, std::move(task.memory), bytes, bytes));
  } else {
    result.Set("received", wrap(env, std::make_unique<Received>(std::move(task.memory))));
  }
  return result;
}

void defineUneven(Napi::Object exports) {
  define<callUneven>(exports, "callUneven");
  define<alltoallv>(exports, "alltoallv");
  define<takeReceived>(exports, "takeReceived");
}

}  // namespace collectives::binding
