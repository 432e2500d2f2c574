#include "backends/ccl/bkcl/sdk.h"

#include "util/shared_library.h"

namespace collectives::bkcl {

Sdk::Sdk(const std::vector<std::string>& libraries) : BridgeTable() {
  // Global, because a stock libbkcl.so may neither name the runtime nor know where it is.
  for (size_t i = 0; i + 1 < libraries.size(); ++i) {
    const SharedLibrary library(libraries[i], SharedLibrary::Symbols::Global);
  }
  const SharedLibrary bridge(libraries.at(libraries.size() - 1), SharedLibrary::Symbols::Local);
  bridge.required<BridgeEntry>("collectivesBkclBridge")(this);
}

Error Sdk::bkclError(const char* function, int status) const {
  const char* name = is(status, invalidArgument) ? "BKCL_INVALID_ARGUMENT"
                     : is(status, runtimeError)  ? "BKCL_RUNTIME_ERROR"
                     : is(status, systemError)   ? "BKCL_SYSTEM_ERROR"
                     : is(status, internalError) ? "BKCL_INTERNAL_ERROR"
                                                 : "";
  Error error = backendError(function, status, name);
  error.message += ". BKCL prints its reasons to stderr";
  return error;
}

// The runtime's statuses come with either sign. The raw one is reported.
Error Sdk::runtimeFailure(const char* function, int status) const {
  const char* meaning = describeStatus == nullptr ? nullptr : describeStatus(status);
  return backendError(function, status, meaning == nullptr ? "" : meaning);
}

}  // namespace collectives::bkcl
