#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <vector>

#include "backends/ccl/staging.h"
#include "transport/group.h"

namespace collectives {

// What a communicator has learned to trust of its library. Libraries have swapped ops, saturated
// integers and computed one type as another, so nothing is trusted before it has given a known
// answer on every rank.
class SelfCheck {
 public:
  // From better to worse.
  enum class Route : uint8_t { Untried, Native, Composed, Distrusted };

  SelfCheck(Group& group, Fallbacks& fallbacks, Staging& staging)
      : group_(group), fallbacks_(fallbacks), staging_(staging) {}

  // Collective. Throws unless words cross unchanged.
  void checkDataMovement(Waiter& waiter);

  // Collective the first time for each operation, dtype and op, which needs room for
  // kSelfCheckCount elements.
  Route routeFor(const Call& call, Waiter& waiter);

  // Whether a native reduce that needs an output off the root may be given its input for that,
  // since it writes nothing there. Collective the first time for each dtype and op.
  bool reduceSparesInput(const Call& call, Waiter& waiter);

  // From any thread: the worst that any operation has shown.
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

  static constexpr size_t kReductions = 3;

  Group& group_;
  Fallbacks& fallbacks_;
  Staging& staging_;
  std::array<std::atomic<Route>, kReductions * kDTypeCount * kReduceOpCount> routes_{};
  std::array<std::array<Route, kReduceOpCount>, kDTypeCount> routesOverInput_{};
  // Members, since a library may go on with them after a failure.
  std::vector<std::byte> input_;
  std::vector<std::byte> output_;
};

}  // namespace collectives
