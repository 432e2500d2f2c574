#include "core/operations.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "core/process.h"

namespace standin {
namespace {

constexpr int kJunkByte = 0x6d;

Range checkedRange(Device& device, const void* address, size_t count, Type type) {
  require(count > 0, "what a count of zero does is unknown");
  require(count <= SIZE_MAX / widthOf(type), "the count overflows");
  require(reinterpret_cast<uintptr_t>(address) % widthOf(type) == 0, "a buffer is misaligned");
  const Range range{static_cast<const std::byte*>(address), count * widthOf(type)};
  device.memory().translate(range.start, range.bytes);
  return range;
}

// A collective in progress. Each step moves the piece at the same offset of every block.
class RunningCollective {
 public:
  RunningCollective(Device& device, Interconnect& interconnect, const Collective& call)
      : device_(device),
        interconnect_(interconnect),
        call_(call),
        block_(call.count * widthOf(call.type)) {
    require(call.root >= 0 && call.root < interconnect.size, "the root is out of range");
    const size_t blocksReceived =
        is(CollectiveType::AllGather) || is(CollectiveType::AllToAll) ? interconnect.size : 1;
    if (sends()) send = checkedRange(device, call.send, call.count * blocksSent(), call.type);
    if (receives() || call.needsReceive) {
      receive = checkedRange(device, call.receive, call.count * blocksReceived, call.type);
    }
    require(!send.overlaps(receive) || inPlace(), "the buffers overlap, and not in place");
  }

  bool operator()() {
    require(!interconnect_.activeCollective || interconnect_.activeCollective == this,
            "one communicator is busy on two streams");
    interconnect_.activeCollective = this;
    const size_t most = Interconnect::kSendBufferBytes / blocksSent() / 8 * 8;
    while (done_ < block_) {
      const size_t piece = std::min(most, block_ - done_);
      if (!std::exchange(posted_, true)) post(piece);
      if (!interconnect_.allArrived()) return false;
      collect(piece);
      interconnect_.endStep();
      posted_ = false;
      done_ += piece;
    }
    clobberUndefined();
    interconnect_.activeCollective = nullptr;
    return true;
  }

  Range send{};
  Range receive{};

 private:
  bool is(CollectiveType kind) const { return call_.kind == kind; }
  bool sends() const { return !is(CollectiveType::Broadcast) || interconnect_.rank == call_.root; }
  bool receives() const { return !is(CollectiveType::Reduce) || interconnect_.rank == call_.root; }
  size_t blocksSent() const {
    return is(CollectiveType::ReduceScatter) || is(CollectiveType::AllToAll) ? interconnect_.size
                                                                             : 1;
  }
  std::byte* view(const Range& range) const {
    return device_.memory().translate(range.start, range.bytes);
  }

  bool inPlace() const {
    const size_t own = interconnect_.rank * block_;
    if (is(CollectiveType::AllGather))
      return call_.blockInPlace && send.start == receive.start + own;
    if (is(CollectiveType::ReduceScatter))
      return call_.blockInPlace && receive.start == send.start + own;
    return send.start == receive.start &&
           (!is(CollectiveType::AllToAll) || interconnect_.size == 1);
  }

  void post(size_t piece) {
    const uint64_t details = uint64_t(call_.root) << 24 | uint64_t(call_.kind) << 16 |
                             uint64_t(call_.type) << 8 | uint64_t(call_.op);
    interconnect_.signature(interconnect_.rank) = {call_.count, details};
    for (size_t block = 0; sends() && block < blocksSent(); ++block) {
      std::memcpy(interconnect_.sendBuffer(interconnect_.rank) + block * piece,
                  view(send) + block * block_ + done_, piece);
    }
    interconnect_.arrive();
  }

  void collect(size_t piece) {
    std::vector<const std::byte*> pieces;
    for (int peer = 0; peer < interconnect_.size; ++peer) {
      require(interconnect_.signature(peer) == interconnect_.signature(interconnect_.rank),
              "the ranks are in different collectives");
      pieces.push_back(interconnect_.sendBuffer(peer) +
                       (blocksSent() > 1 ? interconnect_.rank * piece : 0));
    }
    if (!receives()) return;
    std::byte* output = view(receive) + done_;
    if (call_.op != ReduceOp::None) {
      reduceInputs(call_.type, call_.op, pieces, output, piece / widthOf(call_.type));
    } else if (!is(CollectiveType::Broadcast)) {
      for (size_t peer = 0; peer < pieces.size(); ++peer) {
        std::memcpy(output + peer * block_, pieces[peer], piece);
      }
    } else if (!sends()) {
      // No source shows that a real library writes the root's output, so this one does not.
      std::memcpy(output, pieces[call_.root], piece);
    }
  }

  // Overwrites whatever the call leaves undefined.
  void clobberUndefined() const {
    if (!receives() && call_.clobbersReceive) std::memset(view(receive), kJunkByte, receive.bytes);
    if (!is(CollectiveType::ReduceScatter) || !send.overlaps(receive)) return;
    for (int block = 0; block < interconnect_.size; ++block) {
      if (block != interconnect_.rank) std::memset(view(send) + block * block_, kJunkByte, block_);
    }
  }

  Device& device_;
  Interconnect& interconnect_;
  const Collective call_;
  const size_t block_;
  size_t done_ = 0;
  bool posted_ = false;
};

struct RunningTransfer {
  Transfer call;
  Range range;
  size_t done = 0;

  bool advance(Device& device, Interconnect& interconnect) {
    Interconnect::Link& link = call.sending ? interconnect.link(interconnect.rank, call.peer)
                                            : interconnect.link(call.peer, interconnect.rank);
    const Signature signature{call.count, uint64_t(call.type)};
    const size_t piece = std::min(Interconnect::kLinkBytes, range.bytes - done);
    if (call.sending == (link.full != 0)) return false;
    if (piece == 0) return true;
    std::byte* view = device.memory().translate(range.start + done, piece);
    if (call.sending) {
      link.signature = signature;
      std::memcpy(link.piece, view, piece);
    } else {
      require(link.signature == signature, "a send and its receive differ in count or type");
      std::memcpy(view, link.piece, piece);
    }
    done += piece;
    link.full = call.sending;
    interconnect.wake(call.peer);
    return !call.sending && done == range.bytes;
  }
};

}  // namespace

Work collectiveWork(Device& device, const std::shared_ptr<Interconnect>& interconnect,
                    const Collective& collective) {
  const RunningCollective running(device, *interconnect, collective);
  ++issued().collectives;
  static const std::chrono::microseconds duration(std::atol(setting("WORK_MICROSECONDS").c_str()));
  return {running, {running.send, running.receive}, interconnect, {}, duration};
}

Work transferWork(Device& device, const std::shared_ptr<Interconnect>& interconnect,
                  const std::vector<Transfer>& transfers) {
  std::vector<RunningTransfer> pending;
  std::vector<Range> touches;
  for (const Transfer& transfer : transfers) {
    require(transfer.peer >= 0 && transfer.peer < interconnect->size, "the peer is out of range");
    const Range range = checkedRange(device, transfer.address, transfer.count, transfer.type);
    for (const RunningTransfer& other : pending) {
      require((transfer.sending && other.call.sending) || !range.overlaps(other.range),
              "a group receives into memory that it also uses otherwise");
    }
    pending.push_back({transfer, range});
    touches.push_back(range);
    ++(transfer.sending ? issued().sends : issued().receives);
  }
  const auto advance = [&device, &shared = *interconnect, pending]() mutable {
    std::vector<RunningTransfer> unfinished;
    for (RunningTransfer& transfer : pending) {
      const bool queued = std::any_of(unfinished.begin(), unfinished.end(), [&](const auto& ahead) {
        return ahead.call.peer == transfer.call.peer && ahead.call.sending == transfer.call.sending;
      });
      if (queued || !transfer.advance(device, shared)) unfinished.push_back(transfer);
    }
    pending = std::move(unfinished);
    return pending.empty();
  };
  return {advance, touches, interconnect};
}

}  // namespace standin
