#pragma once

#include <cstddef>
#include <memory>

namespace collectives {

// The memory behind an array from alloc(). Backends know their own by its address.
class HostBlock {
 public:
  HostBlock(const HostBlock&) = delete;
  HostBlock& operator=(const HostBlock&) = delete;
  virtual ~HostBlock();

  // Makes a new block known to `holding`.
  static std::shared_ptr<HostBlock> enrol(std::shared_ptr<HostBlock> block);

  // The block that holds `address`, or null.
  static std::shared_ptr<HostBlock> holding(const std::byte* address);

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 protected:
  HostBlock(std::byte* data, size_t bytes) : data_(data), bytes_(bytes) {}

 private:
  std::byte* data_;
  size_t bytes_;
};

}  // namespace collectives
