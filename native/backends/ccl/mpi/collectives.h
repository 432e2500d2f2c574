// One MPI communicator, driven by non-blocking calls.
#pragma once

#include <vector>

#include "backends/ccl/mpi/api.h"
#include "backends/ccl/mpi/world.h"
#include "backends/ccl/vendor.h"

namespace collectives::mpi {

class Communicator final : public Collectives {
 public:
  Communicator(const Api& api, World& world, const Meeting& meeting);
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() override;

  bool offers(Operation operation) const override;
  bool offers(DType dtype, Op op) const override;
  void enqueue(const Request& request) override;
  void enqueue(const std::vector<Message>& messages) override;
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
