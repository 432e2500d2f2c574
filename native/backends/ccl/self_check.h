#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "backends/ccl/pipeline.h"
#include "backends/ccl/staging.h"
#include "transport/group.h"

namespace collectives {

// Decides which reductions of a communicator go to the library. Libraries have swapped ops,
// saturated integers and computed one dtype as another, so a reduction is composed instead unless
// the library has given a known answer for it on every rank.
class SelfCheck {
 public:
  // How a reduction runs, from better to worse. Distrusted is composed because of a wrong answer.
  enum class Route : uint8_t { Untried, Native, Composed, Distrusted };

  SelfCheck(Group& group, Fallbacks& fallbacks, Staging& staging, Pipeline& pipeline)
      : group_(group), fallbacks_(fallbacks), staging_(staging), pipeline_(pipeline) {}

  // Collective, and before the other methods. Throws unless the library moves data without changing
  // any bit.
  void checkDataMovement(Waiter& waiter);

  // A reduction to ask about.
  struct Subject {
    CollectiveType collective;
    DType dtype;
    ReduceOp op;
    int root;
    // For a reduce: whether the library leaves the output unchanged off the root, so that the input
    // can serve as that output. The route is Native if so. Testing it stages a whole chunk.
    bool overInput = false;
  };

  // This is Untried only if `test` is needed to tell, and is the same on every rank.
  Route routeOf(const Subject& subject);

  // Collective. The pipeline must be idle.
  void test(const Subject& subject, Waiter& waiter);

  // Returns the worst route of any collective for this pair. Any thread may call it.
  Route worstRoute(DType dtype, ReduceOp op) const;

 private:
  static size_t indexOf(CollectiveType collective, DType dtype, ReduceOp op) {
    return (static_cast<size_t>(collective) * kDTypeCount + static_cast<size_t>(dtype)) *
               kReduceOpCount +
           static_cast<size_t>(op);
  }
  std::atomic<Route>& entryOf(const Subject& subject);
  Route attempt(Call call, Waiter& waiter);
  Route attemptOverInput(Call call, Waiter& waiter);
  void add(Call call, Work::Access access);
  bool runUnlessRefused(Waiter& waiter);
  Route worstOfAll(Route own, Waiter& waiter);

  Group& group_;
  Fallbacks& fallbacks_;
  Staging& staging_;
  Pipeline& pipeline_;
  std::array<std::atomic<Route>, kCollectiveTypeCount * kDTypeCount * kReduceOpCount> routes_{};
  std::array<std::atomic<Route>, kDTypeCount * kReduceOpCount> routesOverInput_{};
  // These are members, since a library may go on using them after a failure.
  std::vector<std::byte> input_;
  std::vector<std::byte> output_;
};

}  // namespace collectives
