// A program's arrays, as native code sees them.
#pragma once

#include <napi.h>

#include <memory>
#include <vector>

#include "core/call.h"
#include "device/context.h"

namespace collectives::binding {

// The handle behind a DeviceArray.
struct DeviceView {
  // Subarrays share this, and free() empties it.
  struct Allocation {
    Allocation(Napi::Env env, std::shared_ptr<std::byte> memory, size_t ownedBytes);
    Allocation(const Allocation&) = delete;
    Allocation& operator=(const Allocation&) = delete;
    ~Allocation() { free(); }

    void free();

    Napi::Env env;
    std::shared_ptr<std::byte> memory;
    int64_t ownedBytes;  // told to the collector, which otherwise sees only a small object
  };

  std::shared_ptr<Allocation> allocation;
  std::byte* address;
  size_t bytes;
};

// A TypedArray or a DeviceView, which is valid while its JavaScript value is. It is empty for
// undefined.
struct Operand {
  Operand() = default;
  // The caller gives `dtype`, because TypeScript finds it in far less time than Node-API would.
  Operand(napi_env env, napi_value value, DType dtype = DType::Uint8);

  bool overlaps(const Operand& other) const;

  napi_value value = nullptr;
  const DeviceView* view = nullptr;
  Buffer buffer;
  size_t bytes = 0;
};

// Keeps the memory of a task's operands alive, whatever becomes of their JavaScript values.
class PinnedBuffers {
 public:
  void pin(Napi::Env env, Task& task, const Operand& operand);

  const std::vector<DeviceContext::Extent>& extents() const { return extents_; }

 private:
  std::vector<DeviceContext::Extent> extents_;
};

}  // namespace collectives::binding
