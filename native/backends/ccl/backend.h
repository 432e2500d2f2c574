// backends/ccl/ runs calls on a collective communication library: BKCL, HCCL, MPI or the mock. Each
// of those has a folder that implements vendor.h. The rest is shared, and a call goes through it in
// this order:
//
//   backend       checks that all ranks made the same call
//   launch_order  keeps the communicators of one card from deadlocking
//   self_check    tests a reduction against known answers before its first use
//   staging       copies host arrays to and from the card, in chunks
//   fallbacks     calls the library, or composes what it lacks from what it has
//
// The communicator calls the backend on its executor, never on the JavaScript thread.
#pragma once

#include <memory>
#include <mutex>

#include "backends/ccl/vendor.h"
#include "core/backend.h"
#include "device/context.h"

namespace collectives {

class CclBackend final : public Backend {
 public:
  struct Settings {
    CardId card;
    bool check = true;
    bool reproducible = false;
  };

  CclBackend(Vendor& vendor, Settings settings);
  ~CclBackend() override;

  Threading threading() const override {
    return traits_.oneThread ? Threading::SharedThread : Threading::OwnThread;
  }
  void open(Group& group, Waiter& waiter) override;
  bool run(const Call& call, Waiter& waiter) override;
  void prepare(Transfer& transfer) override;
  void post(Transfer& transfer) override;
  bool progress(FunctionRef<bool()> interrupted, Waiter& waiter) override;
  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) override;
  std::unique_ptr<Backend> createChild() const override;
  std::shared_ptr<HostAllocation> allocate(size_t bytes) const override;
  std::shared_ptr<DeviceContext> device() const override;
  const char* route(DType dtype, ReduceOp op) const override;
  void abandonCall() noexcept override;
  bool close() noexcept override;

 private:
  struct OpenState;

  void requireDistinctCards(Waiter& waiter) const;
  void reserveOrRefuse(const Call& call, Waiter& waiter);
  void launch(const Call& call, bool unstaged, Waiter& waiter);
  void runList(const Call& call, Waiter& waiter);
  bool composes(const Call& call, Waiter& waiter);

  Vendor& vendor_;
  const Traits traits_;
  const Settings settings_;
  Group* group_ = nullptr;

  mutable std::mutex mutex_;  // for threads other than the one that runs calls
  std::shared_ptr<DeviceContext> device_;
  std::unique_ptr<OpenState> state_;
};

}  // namespace collectives
