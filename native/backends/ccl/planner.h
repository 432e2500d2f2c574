#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "backends/ccl/pipeline.h"
#include "backends/ccl/self_check.h"
#include "backends/ccl/staging.h"

namespace collectives {

// What holds for a call's arrays on one rank. Ranks may differ in these, but must all give the
// library the same requests, so a plan may use only what holds on every rank.
struct Placement {
  // The library can use the arrays where they lie. Of a list, that is about its large arrays.
  static constexpr uint8_t kDirect = 1U << 0U;
  static constexpr uint8_t kOnHost = 1U << 1U;
  // The staging buffers have room for the whole call.
  static constexpr uint8_t kHasRoom = 1U << 2U;
  // The input has come with the check.
  static constexpr uint8_t kInline = 1U << 3U;
  // The library can take the call's uneven pieces in one request.
  static constexpr uint8_t kWhole = 1U << 4U;
};

// How a call will run, or what every rank must do before that can be said.
struct Plan {
  std::vector<Work> work;
  std::optional<SelfCheck::Subject> untested;
  bool lacksRoom = false;
};

// Decides how each call reaches the library.
class Planner {
 public:
  Planner(Fallbacks& fallbacks, Staging& staging, SelfCheck& selfCheck, bool reproducible);

  uint8_t placementOf(const Call& call) const;

  // Returns how much of each block this rank stages, even if all ranks' arrays lie as its own do.
  size_t stagedBytes(const Call& call, uint8_t own) const;

  // Returns whether the library's requests depend on where the ranks' arrays lie.
  bool needsAgreement(const Call& call) const;

  // `all` is the placement that holds on every rank. Unless the call needs agreement, this rank's
  // own will do.
  Plan plan(std::shared_ptr<const Call> call, uint8_t all, Waiter& waiter);

 private:
  bool isDirect(const Call& call) const;
  bool isWhole(const Call& call) const;
  size_t unitOf(CollectiveType collective, DType dtype) const;
  std::vector<std::shared_ptr<Call>> partsOf(const Call& uneven) const;
  bool isLarge(const ListEntry& entry) const { return entry.bytes >= largeBytes_; }
  void planList(Plan& plan, const Call& list, uint8_t all);
  void planUneven(Plan& plan, const Call& call, uint8_t all);
  void planArray(Plan& plan, std::shared_ptr<const Call> call, uint8_t all);
  void chooseMethod(Plan& plan, Work& work, uint8_t all);
  bool isNative(Plan& plan, const SelfCheck::Subject& subject);
  void warnIfSlow(const Work& work, Waiter& waiter);

  Fallbacks& fallbacks_;
  Staging& staging_;
  SelfCheck& selfCheck_;
  const bool reproducible_;
  const size_t largeBytes_;
  bool hasWarned_ = false;
};

}  // namespace collectives
