// Libraries that are opened at run time and never closed.
#pragma once

#include <string>

namespace collectives {

class SharedLibrary {
 public:
  enum class Symbols { Local, Global };

  // Throws ErrorCode::Unavailable with the loader's reason.
  SharedLibrary(std::string path, Symbols symbols);

  const std::string& path() const { return path_; }

  // Null if the library lacks it.
  template <typename Pointer>
  Pointer optional(const char* name) const {
    return reinterpret_cast<Pointer>(find(name));
  }

  // Throws ErrorCode::Unavailable if the library lacks it.
  template <typename Pointer>
  Pointer required(const char* name) const {
    return reinterpret_cast<Pointer>(require(name));
  }

 private:
  void* find(const char* name) const;
  void* require(const char* name) const;

  std::string path_;
  void* handle_;
};

}  // namespace collectives
