// The host's own memory, in the place of a card's.
#pragma once

#include <cstdlib>
#include <cstring>

#include "core/error.h"
#include "device/device.h"

namespace collectives::mpi {

class HostStream final : public Stream {
 public:
  void copy(Direction /*direction*/, std::byte* to, const std::byte* from, size_t bytes) override {
    std::memmove(to, from, bytes);
  }

  bool poll() override { return true; }
};

class HostCard final : public Device {
 public:
  std::string name() const override { return "host memory"; }

  std::byte* allocate(size_t bytes) override {
    void* address = std::malloc(bytes);
    if (address == nullptr) {
      throw Error(ErrorCode::OutOfMemory,
                  "Could not allocate " + std::to_string(bytes) +
                      " bytes of host memory. Free some, or use smaller arrays");
    }
    return static_cast<std::byte*>(address);
  }

  void release(std::byte* address) noexcept override { std::free(address); }

  std::byte* allocateHost(size_t bytes) override { return allocate(bytes); }
  void releaseHost(std::byte* address) noexcept override { release(address); }

  std::unique_ptr<Stream> openStream() override { return std::make_unique<HostStream>(); }
};

}  // namespace collectives::mpi
