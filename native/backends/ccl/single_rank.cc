#include "backends/ccl/single_rank.h"

namespace collectives {
namespace {

class SingleRankCollectives final : public Collectives {
 public:
  explicit SingleRankCollectives(Device& device) : stream_(device.openStream()) {}

  bool supports(CollectiveType /*collective*/) const override { return true; }
  bool supports(DType /*dtype*/, ReduceOp /*op*/) const override { return true; }

  void enqueue(const Request& request) override {
    if (request.output == request.input) return;
    stream_->copy(Direction::WithinDevice, request.output, request.input,
                  request.count * sizeOf(request.dtype));
  }

  // A request always names another rank, so there are none.
  void enqueue(const std::vector<P2pRequest>& /*requests*/) override {}

  bool poll() override { return stream_->poll(); }

 private:
  const std::unique_ptr<Stream> stream_;
};

}  // namespace

std::unique_ptr<Collectives> createSingleRankCollectives(Device& device) {
  return std::make_unique<SingleRankCollectives>(device);
}

}  // namespace collectives
