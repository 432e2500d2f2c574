#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "comm/tasks.h"

namespace collectives {

// An alltoall in which only the sender knows each piece's size. The ranks first exchange the sizes,
// and then the pieces.
struct AlltoallvTask final : CommunicatorTask {
  using CommunicatorTask::CommunicatorTask;
  bool run(Waiter& waiter) override;
  std::string describe() const override;

  Call call;                   // whose `bytes` is 0
  std::vector<Range> sent;     // to each rank
  std::optional<size_t> room;  // the size of the call's output, if the program gave one

  std::function<std::shared_ptr<std::byte>(size_t bytes)>
      allocateOnDevice;  // if the input is there

  // These are its results. Without an output, the pieces arrive in `memory`, which is on the same
  // side as the input.
  const std::vector<Range>& received() const { return step_.pieces->received; }
  std::shared_ptr<std::byte> memory;

 private:
  enum class Stage { Unstarted, Sizes, Placing, Pieces };

  // What a rank tells each other rank.
  struct Offer {
    Range piece;
    size_t largest;  // of all that it sends
  };

  void beginSizes();
  void beginPieces();
  bool placeOutput(Waiter& waiter);

  Stage stage_ = Stage::Unstarted;
  // These are members, since a library may go on using them after a failure.
  Call step_;
  std::vector<Offer> ours_;
  std::vector<Offer> theirs_;
};

}  // namespace collectives
