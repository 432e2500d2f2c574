// binding/ is the only code that uses Node-API. It exports a flat list of functions over opaque
// handles, which lib/addon/index.ts types. They all run on a JavaScript thread, the main one or a
// worker's. Only the CompletionQueue is also called from other threads.
#pragma once

#include <napi.h>

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "core/error.h"
#include "util/clock.h"

namespace collectives::binding {

using Arguments = Napi::CallbackInfo;

// Returns the Failure of lib/addon/index.ts.
Napi::Object toJs(Napi::Env env, const Error& error);

// Returns the exception being handled, as a CollectiveError to throw.
Napi::Error currentJsError(Napi::Env env);

template <Napi::Value (*kFunction)(const Arguments&)>
Napi::Value guarded(const Arguments& arguments) {
  try {
    return kFunction(arguments);
  } catch (const Napi::Error&) {
    throw;
  } catch (...) {
    throw currentJsError(arguments.Env());
  }
}

template <Napi::Value (*kFunction)(const Arguments&)>
void define(Napi::Object exports, const char* name) {
  constexpr Napi::Function::Callback kCallback = &guarded<kFunction>;
  exports.Set(name, Napi::Function::New<kCallback>(exports.Env(), name));
}

template <typename Native>
Napi::Value wrap(Napi::Env env, std::unique_ptr<Native> native) {
  const auto handle = Napi::External<Native>::New(env, native.get(),
                                                  [](Napi::Env, Native* owned) { delete owned; });
  static_cast<void>(native.release());
  return handle;
}

template <typename Native>
Native& unwrap(Napi::Value handle) {
  return *handle.As<Napi::External<Native>>().Data();
}

inline int integerOf(Napi::Value value) { return value.As<Napi::Number>().Int32Value(); }
inline uint32_t unsignedOf(Napi::Value value) { return value.As<Napi::Number>().Uint32Value(); }
inline int64_t longOf(Napi::Value value) { return value.As<Napi::Number>().Int64Value(); }
inline bool flagOf(Napi::Value value) { return value.As<Napi::Boolean>().Value(); }

// Returns an empty string for undefined.
inline std::string textOf(Napi::Value value) {
  return value.IsUndefined() ? std::string() : value.As<Napi::String>().Utf8Value();
}

inline Duration durationOf(Napi::Value milliseconds) {
  const std::chrono::duration<double, std::milli> given(
      milliseconds.As<Napi::Number>().DoubleValue());
  return given < kForever ? std::chrono::duration_cast<Duration>(given) : kForever;
}

template <typename Convert>
auto vectorOf(Napi::Value list, Convert convert) {
  const auto array = list.As<Napi::Array>();
  std::vector<decltype(convert(list))> values;
  const uint32_t length = array.Length();
  values.reserve(length);
  for (uint32_t index = 0; index < length; ++index) values.push_back(convert(array.Get(index)));
  return values;
}

template <typename Values, typename Convert>
Napi::Array arrayOf(Napi::Env env, const Values& values, Convert convert) {
  Napi::Array array = Napi::Array::New(env, std::size(values));
  uint32_t index = 0;
  for (const auto& value : values) array.Set(index++, convert(value));
  return array;
}

template <typename Values>
Napi::Array arrayOf(Napi::Env env, const Values& values) {
  return arrayOf(env, values, [](const auto& value) { return value; });
}

void defineBootstrap(Napi::Object exports);
void defineCommunicator(Napi::Object exports);
void defineQueries(Napi::Object exports);
void defineCalls(Napi::Object exports);
void defineLists(Napi::Object exports);
void defineUneven(Napi::Object exports);
void defineTransfers(Napi::Object exports);
void defineMessages(Napi::Object exports);
void defineMemory(Napi::Object exports);
void defineDevice(Napi::Object exports);
void defineCompletions(Napi::Object exports);

}  // namespace collectives::binding
