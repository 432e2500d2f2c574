#pragma once

#include <memory>
#include <mutex>

#include "backends/ccl/vendor.h"
#include "core/backend.h"
#include "device/context.h"

namespace collectives {

// The one backend behind every vendor, MPI and the mock among them.
class CclBackend final : public Backend {
 public:
  struct Settings {
    int card = 0;  // as the library numbers it
    bool check = true;
    bool reproducible = false;
  };

  CclBackend(Vendor& vendor, Settings settings);
  ~CclBackend() override;

  // Null until the backend has opened, and for a vendor with no cards.
  std::shared_ptr<DeviceContext> device() const;

  Threading threading() const override {
    return traits_.oneThread ? Threading::SharedThread : Threading::OwnThread;
  }
  void open(Group& group, Waiter& waiter) override;
  bool run(const Call& call, Waiter& waiter) override;
  bool run(Batch& batch, Waiter& waiter) override;
  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) override;
  std::unique_ptr<Backend> createChild() const override;
  std::shared_ptr<HostAllocation> allocate(size_t bytes) const override;
  const char* route(DType dtype, ReduceOp op) const override;
  void abandonCall() noexcept override;
  bool close() noexcept override;

 private:
  struct Session;

  void requireOwnCards(Waiter& waiter) const;
  void reserveOrRefuse(const Call& call, Waiter& waiter);
  void runInTurn(const Call& call, bool unstaged, Waiter& waiter);
  void runList(const Call& call, Waiter& waiter);
  bool composes(const Call& call, Waiter& waiter);

  Vendor& vendor_;
  const Traits traits_;
  const Settings settings_;
  Group* group_ = nullptr;

  mutable std::mutex mutex_;  // for threads other than the one that runs calls
  std::shared_ptr<DeviceContext> device_;
  std::unique_ptr<Session> session_;
};

// Has `vendor` shut down at a clean exit. Call it once the library has started.
void shutDownAtExit(Vendor& vendor);

}  // namespace collectives
