#include "binding/exports.h"

#include "binding/environment.h"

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
  return {};
}

Napi::Object defineAll(Napi::Env /*env*/, Napi::Object exports) {
  define<setUp>(exports, "setUp");
  defineQueries(exports);
  defineBootstrap(exports);
  defineCommunicator(exports);
  defineCalls(exports);
  defineDevice(exports);
  defineCompletions(exports);
  return exports;
}

}  // namespace

NODE_API_MODULE(collectives, defineAll)

}  // namespace collectives::binding
