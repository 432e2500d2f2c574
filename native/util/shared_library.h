// Libraries that are opened at run time. They are never closed, since their threads and exit
// handlers may outlive our use of them.
#pragma once

#include <stdexcept>
#include <string>

namespace collectives {

// A library or one of its symbols is missing. A program sees it as ERR_UNAVAILABLE.
struct LoadError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class SharedLibrary {
 public:
  enum class Symbols { Local, Global };

  // Throws a LoadError with the dynamic loader's reason. The program keeps its signal handlers.
  SharedLibrary(std::string path, Symbols symbols);

  const std::string& path() const { return path_; }

  // Returns null if the library lacks the symbol.
  template <typename Pointer>
  Pointer optional(const char* name) const {
    return reinterpret_cast<Pointer>(find(name));
  }

  // Throws a LoadError if the library lacks the symbol.
  template <typename Pointer>
  Pointer required(const char* name) const {
    return reinterpret_cast<Pointer>(require(name));
  }

 private:
  void* find(const char* name) const;
  void* require(const char* name) const;

  std::string path_;
  void* handle_ = nullptr;
};

}  // namespace collectives
