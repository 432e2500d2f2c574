#pragma once

#include <vector>

#include "backends/cpu/reduce_copy.h"
#include "backends/cpu/segment.h"
#include "comm/p2p_matching.h"

namespace collectives::cpu {

// Runs a batch of sends and receives. Both ends post their terms at their ports; if these agree,
// the data streams through the sender's slots. A sender serves one receiver at a time, and only
// one that is already waiting, so no order of calls can deadlock it.
class Courier {
 public:
  Courier(const Board& board, Mover& mover, Group& group)
      : board_(board), mover_(mover), group_(group) {}

  bool run(Batch& batch, Waiter& waiter);

 private:
  enum class Stage { Unposted, Posted, Disputed, Agreed };

  // A lane, and how far its first transfer has got.
  struct Errand {
    Lane lane;
    Stage stage = Stage::Unposted;
    size_t chunks = 0;  // moved by this rank
  };

  bool step();

  // These return whether they got anywhere.
  bool advance(Errand& errand);
  bool post(Errand& errand, Port& ours);
  bool compare(Errand& errand, const Port& ours, const Port& theirs);
  bool stream(Errand& errand, Port& ours, const Port& theirs);
  bool finish(Errand& errand);

  const Board& board_;
  Mover& mover_;
  Group& group_;

  std::vector<Errand> errands_;
  size_t unfinished_ = 0;            // lanes
  const Errand* sending_ = nullptr;  // which has the slots
};

}  // namespace collectives::cpu
