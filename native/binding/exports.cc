#include "binding/exports.h"

#include "binding/environment.h"
#include "util/env_param.h"
#include "util/log.h"

namespace collectives::binding {

Napi::Object toJs(Napi::Env env, const Error& error) {
  Napi::Object failure = Napi::Object::New(env);
  failure.Set("code", static_cast<int>(error.code));
  failure.Set("message", error.message);
  failure.Set("ranks", arrayOf(env, error.ranks));
  if (error.status) failure.Set("status", *error.status);
  return failure;
}

Napi::Error currentJsError(Napi::Env env) {
  return {env, Environment::of(env).makeError.Call({toJs(env, currentError())})};
}

namespace {

Napi::Value setUp(const Arguments& arguments) {
  Environment::setUp(arguments[0].As<Napi::Function>(), arguments[1].As<Napi::Function>(),
                     flagOf(arguments[2]));
  debugLogEnabled = flagOf(arguments[3]);
  return {};
}

// (entries), as Object.entries gives them
Napi::Value setVariables(const Arguments& arguments) {
  const auto pairOf = [](Napi::Value entry) { return vectorOf(entry, textOf); };
  Variables::Values values;
  for (const std::vector<std::string>& pair : vectorOf(arguments[0], pairOf))
    values[pair[0]] = pair[1];
  Variables::replace(std::move(values));
  return {};
}

Napi::Object defineAll(Napi::Env /*env*/, Napi::Object exports) {
  define<setUp>(exports, "setUp");
  define<setVariables>(exports, "setVariables");
  defineQueries(exports);
  defineBootstrap(exports);
  defineCommunicator(exports);
  defineCalls(exports);
  defineLists(exports);
  defineUneven(exports);
  defineTransfers(exports);
  defineMessages(exports);
  defineMemory(exports);
  defineDevice(exports);
  defineCompletions(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(collectives, defineAll)

}  // namespace collectives::binding
