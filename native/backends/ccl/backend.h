#pragma once

#include <memory>
#include <mutex>

#include "backends/ccl/vendor.h"
#include "core/backend.h"
#include "device/context.h"

namespace collectives {

// The one backend behind every vendor, MPI and the mock among them.
class AcceleratorBackend final : public Backend {
 public:
  struct Settings {
    int card = 0;  // as the library numbers it
    bool check = true;
    bool reproducible = false;
  };

  AcceleratorBackend(Vendor& vendor, Settings settings);
  ~AcceleratorBackend() override;

  // Null until the backend has opened, and for a vendor with no cards.
  std::shared_ptr<Device> device() const;

  Runs runs() const override {
    return traits_.oneThread ? Runs::OnSharedThread : Runs::OnOwnThread;
  }
  void open(Group& group, Waiter& waiter) override;
  bool run(const Call& call, Waiter& waiter) override;
  bool run(Batch& batch, Waiter& waiter) override;
  void copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) override;
  std::unique_ptr<Backend> spawn() const override;
  std::shared_ptr<HostBlock> allocate(size_t bytes) const override;
  const char* route(DType dtype, Op op) const override;
  void withdraw() noexcept override;
  bool close() noexcept override;

 private:
  struct Session;

  void requireOwnCards(Waiter& waiter) const;
  void reserveOrRefuse(const Call& call, Waiter& waiter);
  void runInTurn(const Call& call, bool inPlace, Waiter& waiter);
  void runList(const Call& call, Waiter& waiter);
  bool composes(const Call& call, Waiter& waiter);

  Vendor& vendor_;
  const Traits traits_;
  const Settings settings_;
  Group* group_ = nullptr;

  mutable std::mutex mutex_;  // for threads other than the one that runs calls
  std::shared_ptr<Device> device_;
  std::unique_ptr<Session> session_;
};

// Has `vendor` shut down at a clean exit. Call it once the library has started.
void shutDownAtExit(Vendor& vendor);

}  // namespace collectives
