// sendObject and recvObject, which take no turn in a communicator's order.
#include "binding/environment.h"
#include "binding/exports.h"
#include "binding/handle.h"

namespace collectives::binding {
namespace {

ObjectChannel& objectsOf(const Arguments& arguments) {
  return unwrap<Handle>(arguments[0]).communicator->objects();
}

// (handle, peer, tag, timeout, and for a send its bytes)
Napi::Value transferObject(const Arguments& arguments) {
  const auto transfer = std::make_shared<ObjectTransfer>();
  if (!arguments[1].IsUndefined()) transfer->peer = integerOf(arguments[1]);
  if (!arguments[2].IsUndefined()) transfer->tag = textOf(arguments[2]);
  transfer->timeout = durationOf(arguments[3]);
  transfer->isReceive = arguments[4].IsUndefined();
  const Napi::Value id = Environment::of(arguments.Env()).expect(arguments.Env(), *transfer);
  if (transfer->isReceive) {
    objectsOf(arguments).receive(transfer);
  } else {
    const auto bytes = arguments[4].As<Napi::Buffer<char>>();
    transfer->bytes.assign(bytes.Data(), bytes.Length());
    objectsOf(arguments).send(transfer);
  }
  return id;
}

// (handle, id, code, message)
Napi::Value cancelReceive(const Arguments& arguments) {
  const auto code = static_cast<ErrorCode>(integerOf(arguments[2]));
  objectsOf(arguments).cancel(longOf(arguments[1]), {code, textOf(arguments[3])});
  return {};
}

Napi::Value stopReceiving(const Arguments& arguments) {
  objectsOf(arguments).stopReceiving();
  return {};
}

}  // namespace

Napi::Value resultOf(Napi::Env env, const ObjectTransfer& transfer) {
  if (!transfer.isReceive) return env.Undefined();
  Napi::Object message = Napi::Object::New(env);
  message.Set("bytes", Napi::Buffer<char>::Copy(env, transfer.bytes.data(), transfer.bytes.size()));
  message.Set("from", transfer.peer.value());
  message.Set("tag", transfer.tag.value());
  return message;
}

void defineMessages(Napi::Object exports) {
  define<transferObject>(exports, "transferObject");
  define<cancelReceive>(exports, "cancelReceive");
  define<stopReceiving>(exports, "stopReceiving");
}

}  // namespace collectives::binding
