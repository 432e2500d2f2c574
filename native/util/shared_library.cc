#include "util/shared_library.h"

#include <dlfcn.h>

#include <utility>

#include "util/log.h"
#include "util/signal_guard.h"

namespace collectives {

SharedLibrary::SharedLibrary(std::string path, Symbols symbols) : path_(std::move(path)) {
  // This comes first, since a library may crash or hang as it loads.
  debugLog("loading " + path_);
  const SignalGuard guard;
  handle_ =
      dlopen(path_.c_str(), RTLD_NOW | (symbols == Symbols::Global ? RTLD_GLOBAL : RTLD_LOCAL));
  if (handle_ == nullptr) {
    throw LoadError("Could not load " + path_ + ": " + dlerror());
  }
}

void* SharedLibrary::find(const char* name) const { return dlsym(handle_, name); }

void* SharedLibrary::require(const char* name) const {
  if (void* symbol = find(name)) return symbol;
  throw LoadError(path_ + " has no " + name + ", so it is the wrong library or too old");
}

}  // namespace collectives
