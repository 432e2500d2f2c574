#pragma once

#include <array>

#include "backends/ccl/fallbacks.h"
#include "core/call.h"
#include "device/copier.h"
#include "device/memory.h"

namespace collectives {

// Gives a program's arrays to the Fallbacks. Arrays that the library can use go unstaged. Others
// are staged: they pass in chunks through buffers of ours, which stay a few chunks in size however
// large the arrays and the job are.
class Staging {
 public:
  Staging(Device* device, Fallbacks& fallbacks);

  // Makes room for calls with blocks of this size. Throws if there is none.
  void reserve(CollectiveType collective, size_t bytes);

  // How much of each block one chunk holds.
  size_t chunkBytesPerBlock(CollectiveType collective) const;

  // Whether the library sees the same requests from `runUnstaged` and `runStaged`.
  bool fitsOneChunk(const Call& call) const {
    return call.bytes <= chunkBytesPerBlock(call.collective);
  }

  // Returns whether this rank's arrays can go to the library unstaged, if the reduction is native.
  bool canRunUnstaged(const Call& call) const;

  // Some libraries need an output for a reduce on every rank. Off the root, they get the input for
  // it if they are known to leave it unchanged (`sparesInput`). Otherwise they get a buffer of
  // ours, and the call runs a chunk at a time.
  void runUnstaged(const Call& call, bool sparesInput, Waiter& waiter);

  // For the self-check. Reduces one chunk of host memory in a buffer that is both input and output
  // on every rank, and gives every rank what is then in that buffer.
  void reduceOverInput(const Call& call, Waiter& waiter);

  // A list must hold one dtype.
  void runStaged(const Call& call, bool composed, Waiter& waiter);

  // A send, a receive or both, with one peer that does the opposite. Either may be null.
  void transfer(const Call* send, const Call* receive, Waiter& waiter);

  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter);

  // These two follow a failure. See Copier::drain.
  bool drain() noexcept {
    up_->drain();
    down_->drain();
    return isIdle();
  }
  bool isIdle() noexcept { return up_->isIdle() && down_->isIdle(); }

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
  const std::unique_ptr<Copier> up_;
  const std::unique_ptr<Copier> down_;
};

}  // namespace collectives
