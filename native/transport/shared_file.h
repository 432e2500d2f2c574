// Memory that processes share by passing a descriptor. It has no name in any file system, and goes
// away with its last user.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "util/file_descriptor.h"

namespace collectives {

using SharedFile = std::shared_ptr<const FileDescriptor>;

size_t pageBytes();

// `name` shows in /proc, and need not be unique.
SharedFile createFile(const std::string& name = "collectives");

// Returns this process's one descriptor for a file, however many communicators receive it.
SharedFile intern(SharedFile file);

// Throws if the host lacks the memory. Call it before `commit`, because the kernel would rather
// kill a process than refuse it shared pages.
void requireAvailable(size_t bytes);

// Takes the pages now, so that a shortage is an error here and never a signal later.
void commit(const FileDescriptor& file, uint64_t offset, size_t bytes);

void discard(const FileDescriptor& file, uint64_t offset, size_t bytes) noexcept;

class Mapping {
 public:
  Mapping(const FileDescriptor& file, uint64_t offset, size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  // Maps the whole file, at one address for all ranks of this process.
  static std::shared_ptr<Mapping> whole(const FileDescriptor& file, size_t bytes);

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* data_;
  size_t bytes_;
};

}  // namespace collectives
