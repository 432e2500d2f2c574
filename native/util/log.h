// The native half of NODE_DEBUG=collectives. Its lines look like those of Node's debuglog.
#pragma once

#include <unistd.h>

#include <atomic>
#include <string>

#include "util/json.h"

namespace collectives {

inline std::atomic<bool> debugLogEnabled{false};

// It takes one write, so that the lines of threads and of ranks do not mix.
inline void writeErrorLine(const std::string& text) {
  const std::string line = escapeControls(text) + "\n";
  // A closed or full stderr is no reason to fail anything.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, line.data(), line.size());
}

inline void debugLog(const std::string& text) {
  if (debugLogEnabled) writeErrorLine("COLLECTIVES " + std::to_string(getpid()) + ": " + text);
}

}  // namespace collectives
