// One MPI communicator, driven by non-blocking calls.
#pragma once

#include <deque>
#include <memory>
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
  bool poll() override { return testUntil(finished_ + requests_.size()); }

  bool hasEvents() const override { return true; }
  void recordEvent() override { events_.push_back(finished_ + requests_.size()); }
  bool pollEvent() override;

  void abandon() noexcept override { progressHold_.reset(); }

 private:
  bool testUntil(uint64_t count);
  void enqueueBlockByBlock(const Request& request);
  void enqueueUneven(const Request& request);
  void enqueueAllgathervAsSends(const Request& allgather);
  void enqueueSendrecv(int peer, Handle type, const std::byte* input, int sendCount,
                       std::byte* output, int recvCount);
  const void* inputOfAllgather(const Request& request, size_t ownOffset) const;
  Handle* newRequest() { return &requests_.emplace_back(0); }

  const Api& api_;
  World& world_;
  const int rank_;
  const int size_;
  const Handle handle_;
  std::shared_ptr<void> progressHold_;
  std::deque<Handle> requests_;
  // MPI reads these until its call has finished. Only one uneven call is in flight at a time.
  struct Layout {
    std::vector<int> counts;
    std::vector<int> offsets;
  } sent_, received_;
  uint64_t finished_ = 0;
  std::deque<uint64_t> events_;  // each is reached when that many requests have finished
};

}  // namespace collectives::mpi
