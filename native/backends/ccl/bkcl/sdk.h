// The user's BKCL and XPU runtime, as loaded, and the meaning of their statuses.
#pragma once

#include <string>
#include <vector>

#include "backends/ccl/bkcl/bridge.h"
#include "core/error.h"

namespace collectives::bkcl {

struct Sdk : BridgeTable {
  // The vendor's libraries, each after those that it needs, and last the bridge.
  explicit Sdk(const std::vector<std::string>& libraries);

  Error bkclError(const char* function, int status) const;
  Error runtimeFailure(const char* function, int status) const;

  void checkBkcl(const char* function, int status) const {
    if (status != 0) throw bkclError(function, status);
  }
  void checkRuntime(const char* function, int status) const {
    if (status != 0) throw runtimeFailure(function, status);
  }
};

inline bool is(int status, BridgeStatus name) { return name.known != 0 && status == name.value; }

}  // namespace collectives::bkcl
