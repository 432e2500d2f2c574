// The environment variables, as native code reads them. getenv is not safe on a background thread
// while a program assigns to process.env, so we read a copy that the JavaScript thread gives us.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <utility>

namespace collectives {

class Variables {
 public:
  using Values = std::map<std::string, std::string, std::less<>>;

  static void replace(Values values) {
    const std::lock_guard lock(instance().mutex_);
    instance().values_ = std::move(values);
  }

  // Returns an empty string for a variable that is not set.
  static std::string get(const char* name) {
    const std::lock_guard lock(instance().mutex_);
    const auto found = instance().values_.find(name);
    return found == instance().values_.end() ? "" : found->second;
  }

 private:
  static Variables& instance() {
    static auto* variables = new Variables;
    return *variables;
  }

  std::mutex mutex_;
  Values values_;
};

// Returns the positive number in `variable`, or `otherwise` if it holds none. Tests and the
// launcher set such parameters through COLLECTIVES_INTERNAL_* variables, none of which is public.
inline size_t envParam(const char* variable, size_t otherwise) {
  const size_t value = std::strtoull(Variables::get(variable).c_str(), nullptr, 10);
  return value == 0 ? otherwise : value;
}

// Returns the size of a chunk or a threshold. Tests shrink all of these at once, so that tiny
// arrays exercise the pipelines.
inline size_t chunkParam(size_t bytes) {
  const size_t limit = envParam("COLLECTIVES_INTERNAL_CHUNK_BYTES", bytes) / 64 * 64;
  return limit >= 64 && limit < bytes ? limit : bytes;
}

}  // namespace collectives
