#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/p2p.h"
#include "backends/cpu/pipeline.h"
#include "backends/cpu/reduce_copy.h"
#include "backends/cpu/segment.h"
#include "backends/cpu/zero_copy.h"
#include "transport/group.h"

namespace collectives::cpu {

// Runs one rank's calls on a board. Every collective starts with all ranks posting a notice and
// comparing signatures, which is the mismatch check. Then it goes one of three ways: eagerly, with
// the data beside the notice; directly, on arrays from alloc(); or through the pipeline.
class Engine {
 public:
  Engine(Group& group, const Descriptor& file, bool crowded, std::vector<PeerHeap> heaps);

  bool run(const Call& call, Waiter& waiter);
  bool run(Batch& batch, Waiter& waiter) { return courier_.run(batch, waiter); }
  void withdraw() noexcept { direct_.withdraw(number_); }

  const Board& board() const { return board_; }
  const Mover& mover() const { return mover_; }

 private:
  enum class Stage { Idle, Posted, Mismatched, Direct, Pipelined };

  void post(const Call& call);
  bool allPosted() const;
  Stage choose(const Call& call);
  const Notice& noticeOf(int rank) const { return board_.seat(rank).notices[number_ % 2]; }

  Group& group_;
  Board board_;
  Mover mover_;
  Pipeline pipeline_;
  Direct direct_;
  Courier courier_;

  uint64_t number_ = 0;  // of the current collective
  Stage stage_ = Stage::Idle;
  Signature signature_;
  const Shelves* eager_ = nullptr;  // where the data lies, if it went with the notice
  bool offered_ = false;
};

}  // namespace collectives::cpu
