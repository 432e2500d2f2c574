// Sends and receives. Each joins its communicator's open batch, which stays open until `flush`.
#include <algorithm>
#include <memory>
#include <utility>

#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"

namespace collectives::binding {
namespace {

void claimMemory(Handle& handle, const Operand& array, bool receives) {
  const Interval interval = array.buffer.interval(array.bytes);
  if (handle.batchMemory.anyIn(interval, [&](bool isReceived) { return receives || isReceived; })) {
    throw Error(
        ErrorCode::InvalidArgument,
        "Sends and receives that are issued together progress together, so an array that is "
        "being received cannot overlap another of them. Use a second array, or await the first "
        "call");
  }
  handle.batchMemory.assign(interval, receives);
  handle.batchBytes += array.bytes;
}

void add(Napi::Env env, Handle& handle, PackedArgs args, Transfer transfer, const Operand& array) {
  const bool isFirst = !handle.batch;
  if (isFirst) {
    handle.batch = std::make_shared<BatchTask>(*handle.communicator);

    Environment::of(env).expect(*handle.batch);
  }
  transfer.timeout = handle.timeout;
  pin(env, handle.batch->keepAlive, array);
  handle.batch->add(std::move(transfer));
  isFirst ? handle.batcher->open(handle.batch, !args.blocking()) : handle.batcher->wake();
}

// (handle, packed, array, name)
Napi::Value transfer(const Arguments& arguments) {
  auto& handle = unwrap<Handle>(arguments[0]);
  const PackedArgs args(unsignedOf(arguments[1]));
  const Operand array(arguments.Env(), arguments[2], args.dtype());
  Transfer transfer;
  args.fill(transfer.call);
  transfer.call.bytes = array.bytes;
  transfer.call.input = transfer.call.output = array.buffer;
  transfer.call.name = textOf(arguments[3]);

  const bool sends = transfer.outgoing();
  const bool isAlone = args.blocking() && !handle.batch;
  if (array.bytes > 0 && !isAlone) claimMemory(handle, array, !sends);
  if (array.bytes > 0 && handle.device()) {
    transfer.dependencies = handle.device()->accessOrder().addCall(
        {handle.communicator.get(), transfer.lane()}, {{array.buffer, array.bytes, sends, !sends}});
  }
  add(arguments.Env(), handle, args, std::move(transfer), array);
  return {};
}

// (handle, packed, reason)
Napi::Value refuseTransfer(const Arguments& arguments) {
  const PackedArgs args(unsignedOf(arguments[1]));
  Transfer transfer;
  args.fill(transfer.call);
  transfer.call.refusal = textOf(arguments[2]);
  add(arguments.Env(), unwrap<Handle>(arguments[0]), args, std::move(transfer), {});
  return {};
}

// (handle, array). A copy of the array has been issued. It orders the batch's earlier transfers of
// that memory before its later ones, so those may overlap.
Napi::Value onCopy(const Arguments& arguments) {
  const Operand array(arguments.Env(), arguments[1]);
  if (array.bytes > 0)
    unwrap<Handle>(arguments[0]).batchMemory.erase(array.buffer.interval(array.bytes));
  return {};
}

Napi::Value startBatch(const Arguments& arguments) {
  unwrap<Handle>(arguments[0]).batcher->start();
  return {};
}

// (handle, packed). Returns the id of the batch's completion, or undefined if it has finished.
Napi::Value flush(const Arguments& arguments) {
  const Napi::Env env = arguments.Env();
  auto& handle = unwrap<Handle>(arguments[0]);
  const PackedArgs args(unsignedOf(arguments[1]));
  std::shared_ptr<BatchTask> batch = std::move(handle.batch);
  const size_t bytes = std::exchange(handle.batchBytes, 0);
  handle.batchMemory.clear();

  if (handle.batcher->close()) return idOf(env, *batch);
  if (!handle.tryOnCaller(*batch, args, bytes)) return handle.submit(env, std::move(batch));
  const auto hasError = [](const Transfer& transfer) { return transfer.error.has_value(); };
  const bool clean = std::none_of(batch->transfers().begin(), batch->transfers().end(), hasError);
  return clean && handle.mayReturnAtOnce(args) ? Napi::Value() : Handle::completeLater(env, batch);
}

}  // namespace

void defineTransfers(Napi::Object exports) {
  define<transfer>(exports, "transfer");
  define<refuseTransfer>(exports, "refuseTransfer");
  define<onCopy>(exports, "onCopy");
  define<startBatch>(exports, "startBatch");
  define<flush>(exports, "flush");
}

}  // namespace collectives::binding
