// One MPI communicator, driven by non-blocking calls.
#pragma once

#include <vector>

#include "backends/ccl/mpi/api.h"
#include "backends/ccl/mpi/world.h"
#include "backends/ccl/vendor.h"

namespace collectives::mpi {

class MpiCollectives final : public Collectives {
 public:
  MpiCollectives(const Api& api, World& world, const ConnectInfo& info);
  MpiCollectives(const MpiCollectives&) = delete;
  MpiCollectives& operator=(const MpiCollectives&) = delete;
  ~MpiCollectives() override;

  bool supports(CollectiveType collective) const override;
  bool supports(DType dtype, ReduceOp op) const override;
  void enqueue(const Request& request) override;
  void enqueue(const std::vector<P2pRequest>& requests) override;
  bool poll() override;

 private:
  void enqueueBlockByBlock(const Request& request);
  Handle* newRequest() { return &requests_.emplace_back(0); }

  const Api& api_;
  World& world_;
  const int size_;
  const Handle handle_;
  std::vector<Handle> requests_;
};

}  // namespace collectives::mpi
