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
    size_t views = 0;    // that the Reclaimer has not found to be garbage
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

// TypeScript has checked an array's length, but a program's getter may have shrunk it since then.
void requireLength(const Operand& array, size_t bytes);
void requireApart(const Operand& input, const Operand& output);

// Gives card memory to JavaScript, which is told that it holds `ownedBytes`.
Napi::Value viewOf(Napi::Env env, std::shared_ptr<std::byte> memory, size_t bytes,
                   size_t ownedBytes);

// Returns V8's own pointer to the memory of an ArrayBuffer, or null on a runtime that hides it.
std::shared_ptr<void> backingStoreOf(Napi::Env env, napi_value arrayBuffer);

// Adds to `owners` what keeps an operand's memory alive, whatever becomes of its JavaScript value.
// If that cannot be done, it warns the program once, and returns false.
bool pin(Napi::Env env, std::vector<std::shared_ptr<void>>& owners, const Operand& operand);

}  // namespace collectives::binding
