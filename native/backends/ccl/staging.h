#pragma once

#include <array>

#include "backends/ccl/fallbacks.h"
#include "core/call.h"
#include "device/copier.h"
#include "device/memory.h"

namespace collectives {

// Brings a program's arrays to the Fallbacks: as they lie where it can, else in chunks through
// buffers on the card. Those stay a few chunks in size, whatever the arrays and the job.
class Staging {
 public:
  Staging(Device& device, Fallbacks& fallbacks);

  // Makes room for calls with blocks of this size. Throws if there is none.
  void reserve(CollectiveType collective, size_t bytes);

  // How much of each block one chunk holds.
  size_t chunkBytesPerBlock(CollectiveType collective) const;

  // Whether the library sees the same requests from `runUnstaged` and `runStaged`.
  bool fitsOneChunk(const Call& call) const {
    return call.bytes <= chunkBytesPerBlock(call.collective);
  }

  // Whether this rank's arrays can go to the library as they lie, if the reduction is native.
  bool canRunUnstaged(const Call& call) const;

  // Off a reduce's root, a library that needs an output gets the input again if it `sparesInput`.
  // Otherwise it gets a buffer of ours, and so a chunk at a time.
  void runUnstaged(const Call& call, bool sparesInput, Waiter& waiter);

  // Reduces one chunk of host memory in a buffer that is both input and output on every rank, and
  // gives every rank what is then in it.
  void reduceOverInput(const Call& call, Waiter& waiter);

  // A list must hold one dtype.
  void runStaged(const Call& call, bool composed, Waiter& waiter);

  // A send, a receive or both, with one peer that does the opposite. Either may be null.
  void transfer(const Call* send, const Call* receive, Waiter& waiter);

  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter);

  // After a failure: see StagedCopier.
  bool drain() noexcept {
    up_.drain();
    down_.drain();
    return isIdle();
  }
  bool isIdle() noexcept { return up_.isIdle() && down_.isIdle(); }

 private:
  struct Round {
    Range range;
    Step step;
  };

  bool isAccessible(Buffer buffer, size_t bytes, size_t unit) const;
  Round roundOf(const Call& call, bool composed, size_t index) const;
  void upload(const Call& call, const Round& round);
  void download(const Call& call, const Round& round);

  Fallbacks& fallbacks_;
  const size_t word_;
  const size_t chunk_;
  size_t capacity_ = 0;
  std::array<Scratch, 2> inputs_;
  std::array<Scratch, 2> outputs_;
  StagedCopier up_;
  StagedCopier down_;
};

}  // namespace collectives
