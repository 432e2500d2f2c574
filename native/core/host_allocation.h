#pragma once

#include <cstddef>
#include <memory>

namespace collectives {

// The memory behind an array from alloc(). Backends know their own by its address.
class HostAllocation {
 public:
  HostAllocation(const HostAllocation&) = delete;
  HostAllocation& operator=(const HostAllocation&) = delete;
  virtual ~HostAllocation();

  // Makes a new block known to `containing`.
  static std::shared_ptr<HostAllocation> add(std::shared_ptr<HostAllocation> block);

  // The block that holds `address`, or null.
  static std::shared_ptr<HostAllocation> containing(const std::byte* address);

  std::byte* data() const { return data_; }
  size_t bytes() const { return bytes_; }

 protected:
  HostAllocation(std::byte* data, size_t bytes) : data_(data), bytes_(bytes) {}

 private:
  std::byte* data_;
  size_t bytes_;
};

}  // namespace collectives
