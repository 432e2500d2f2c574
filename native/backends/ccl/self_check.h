#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "backends/ccl/staging.h"
#include "transport/group.h"

namespace collectives {

// The number of elements in a check. It is odd, and long enough to reach a library's vector code,
// where some have been wrong.
constexpr size_t kSelfCheckCount = 259;

// Decides which reductions of a communicator go to the library. Libraries have swapped ops,
// saturated integers and computed one dtype as another, so a reduction is composed instead unless
// the library has given a known answer for it on every rank.
class SelfCheck {
 public:
  // How a reduction runs, from better to worse. Distrusted is composed because of a wrong answer.
  enum class Route : uint8_t { Untried, Native, Composed, Distrusted };

  SelfCheck(Group& group, Fallbacks& fallbacks, Staging& staging)
      : group_(group), fallbacks_(fallbacks), staging_(staging) {}

  // Collective. Throws unless the library moves data without changing any bit.
  void checkDataMovement(Waiter& waiter);

  // Collective the first time for each collective, dtype and op. The staging buffers must then have
  // room for kSelfCheckCount elements.
  Route routeFor(const Call& call, Waiter& waiter);

  // Returns whether the library's reduce leaves the output unchanged off the root, so that the
  // input can serve as that output. It is collective the first time for each dtype and op.
  bool reduceSparesInput(const Call& call, Waiter& waiter);

  // Returns the worst route of any collective for this pair. Any thread may call it.
  Route worstRoute(DType dtype, ReduceOp op) const;

 private:
  static size_t indexOf(CollectiveType collective, DType dtype, ReduceOp op) {
    return (static_cast<size_t>(collective) * kDTypeCount + static_cast<size_t>(dtype)) *
               kReduceOpCount +
           static_cast<size_t>(op);
  }
  Route attempt(Call call, Waiter& waiter);
  Route attemptOverInput(Call call, Waiter& waiter);
  void run(Call& call, Waiter& waiter);
  Route worstOfAll(Route own, Waiter& waiter);

  Group& group_;
  Fallbacks& fallbacks_;
  Staging& staging_;
  std::array<std::atomic<Route>, kCollectiveTypeCount * kDTypeCount * kReduceOpCount> routes_{};
  std::array<std::array<Route, kReduceOpCount>, kDTypeCount> routesOverInput_{};
  // These are members, since a library may go on using them after a failure.
  std::vector<std::byte> input_;
  std::vector<std::byte> output_;
};

}  // namespace collectives
