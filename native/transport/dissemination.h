#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "transport/group.h"
#include "transport/host_memory.h"
#include "util/sizes.h"

namespace collectives {

// A non-blocking allreduce of a short state, in the pattern of a dissemination barrier. It goes
// through shared memory between the ranks of one host, and over the mesh between others.
//
// Every rank takes part in every round, in order, and one thread uses it.
class Dissemination {
 public:
  static constexpr size_t kMaxBytes = 7 * kKiB;

  // Adds what rank `from` knows to `state`. A rank's part may arrive more than once.
  using Merge = FunctionRef<void(std::string& state, int from, std::string_view theirs)>;

  // Collective.
  Dissemination(Group& group, Waiter& waiter);

  // Whether each rank gets the state of every other as it was given to `start`.
  bool isDirect() const { return stages_ <= 1; }

  void start(std::string state);
  // Returns whether `state()` now has every rank's part.
  bool poll(Merge merge);
  const std::string& state() const { return state_; }

  // Takes this rank's whole part in a round at once, and never learns the result. No merge may
  // change `state`, and the round before must have been an ordinary one.
  void startAndLeave(std::string state);

  // Waits for a condition that may depend on `poll`, and uses no CPU if that takes long.
  void await(FunctionRef<bool()> ready, Waiter& waiter);

 private:
  struct Region;
  struct Slot;

  Slot& slotOf(int rank, int stage) const;
  int nextSender() const;
  void send(int stage);
  bool receive(int from, Merge merge);

  Group& group_;
  const int stages_;
  const HostMemory memory_;
  uint64_t round_ = 0;
  int stage_ = 0;
  int received_ = 0;  // in this stage
  std::string state_;
};

}  // namespace collectives
