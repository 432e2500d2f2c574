#pragma once

#include <cstddef>
#include <memory>

namespace collectives {

// The memory behind an array from alloc(). A call gives a backend only an address, so every such
// allocation is kept in a registry, in which the backend looks up whether the array is one of its
// own.
class HostAllocation {
 public:
  HostAllocation(const HostAllocation&) = delete;
  HostAllocation& operator=(const HostAllocation&) = delete;
  virtual ~HostAllocation();

  // Registers a new allocation, and returns it.
  static std::shared_ptr<HostAllocation> add(std::shared_ptr<HostAllocation> block);

  // Returns the allocation that contains `address`, or null.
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
