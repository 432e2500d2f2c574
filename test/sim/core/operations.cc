#include "core/traffic.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/process.h"

namespace standin {
namespace {

constexpr int kSpoilt = 0x6d;

Range checkedRange(Device& device, const void* address, size_t count, Type type) {
  require(count > 0, "what a count of zero does is unknown");
  require(count <= SIZE_MAX / widthOf(type), "the count overflows");
  require(reinterpret_cast<uintptr_t>(address) % widthOf(type) == 0, "a buffer is misaligned");
  const Range range{static_cast<const std::byte*>(address), count * widthOf(type)};
  device.memory().reach(range.start, range.bytes);
  return range;
}

// Moves the same piece of every block in each step.
class RunningCollective {
 public:
  RunningCollective(Device& device, Fabric& fabric, const Collective& call)
      : device_(device), fabric_(fabric), call_(call), block_(call.count * widthOf(call.type)) {
    require(call.root >= 0 && call.root < fabric.size, "the root is out of range");
    const size_t blocksReceived = is(Pattern::AllGather) || is(Pattern::AllToAll) ? fabric.size : 1;
    if (sends()) send = checkedRange(device, call.send, call.count * blocksSent(), call.type);
    if (receives() || call.needsReceive) {
      receive = checkedRange(device, call.receive, call.count * blocksReceived, call.type);
    }
    require(!send.overlaps(receive) || inPlace(), "the buffers overlap, and not in place");
  }

  bool operator()() {
    require(!fabric_.user || fabric_.user == this, "one communicator is busy on two streams");
    fabric_.user = this;
    const size_t most = Fabric::kBoardBytes / blocksSent() / 8 * 8;
    while (done_ < block_) {
      const size_t piece = std::min(most, block_ - done_);
      if (!std::exchange(posted_, true)) post(piece);
      if (!fabric_.allArrived()) return false;
      collect(piece);
      fabric_.endStep();
      posted_ = false;
      done_ += piece;
    }
    spoil();
    fabric_.user = nullptr;
    return true;
  }

  Range send{};
  Range receive{};

 private:
  bool is(Pattern pattern) const { return call_.pattern == pattern; }
  bool sends() const { return !is(Pattern::Broadcast) || fabric_.rank == call_.root; }
  bool receives() const { return !is(Pattern::Reduce) || fabric_.rank == call_.root; }
  size_t blocksSent() const {
    return is(Pattern::ReduceScatter) || is(Pattern::AllToAll) ? fabric_.size : 1;
  }
  std::byte* view(const Range& range) const {
    return device_.memory().reach(range.start, range.bytes);
  }

  bool inPlace() const {
    const size_t own = fabric_.rank * block_;
    if (is(Pattern::AllGather)) return call_.blockInPlace && send.start == receive.start + own;
    if (is(Pattern::ReduceScatter)) return call_.blockInPlace && receive.start == send.start + own;
    return send.start == receive.start && (!is(Pattern::AllToAll) || fabric_.size == 1);
  }

  void post(size_t piece) {
    const uint64_t details = uint64_t(call_.root) << 24 | uint64_t(call_.pattern) << 16 |
                             uint64_t(call_.type) << 8 | uint64_t(call_.fold);
    fabric_.claim(fabric_.rank) = {call_.count, details};
    for (size_t block = 0; sends() && block < blocksSent(); ++block) {
      std::memcpy(fabric_.board(fabric_.rank) + block * piece, view(send) + block * block_ + done_,
                  piece);
    }
    fabric_.arrive();
  }

  void collect(size_t piece) {
    std::vector<const std::byte*> pieces;
    for (int peer = 0; peer < fabric_.size; ++peer) {
      require(fabric_.claim(peer) == fabric_.claim(fabric_.rank),
              "the ranks are in different collectives");
      pieces.push_back(fabric_.board(peer) + (blocksSent() > 1 ? fabric_.rank * piece : 0));
    }
    if (!receives()) return;
    std::byte* output = view(receive) + done_;
    if (call_.fold != Fold::None) {
      foldInputs(call_.type, call_.fold, pieces, output, piece / widthOf(call_.type));
    } else if (!is(Pattern::Broadcast)) {
      for (size_t peer = 0; peer < pieces.size(); ++peer) {
        std::memcpy(output + peer * block_, pieces[peer], piece);
      }
    } else if (!sends()) {
      // Nothing shows that a real root's own output is written.
      std::memcpy(output, pieces[call_.root], piece);
    }
  }

  // Overwrites whatever the call leaves undefined.
  void spoil() const {
    if (!receives() && call_.spoilsReceive) std::memset(view(receive), kSpoilt, receive.bytes);
    if (!is(Pattern::ReduceScatter) || !send.overlaps(receive)) return;
    for (int block = 0; block < fabric_.size; ++block) {
      if (block != fabric_.rank) std::memset(view(send) + block * block_, kSpoilt, block_);
    }
  }

  Device& device_;
  Fabric& fabric_;
  const Collective call_;
  const size_t block_;
  size_t done_ = 0;
  bool posted_ = false;
};

struct RunningTransfer {
  Transfer call;
  Range range;
  size_t done = 0;

  bool advance(Device& device, Fabric& fabric) {
    Fabric::Wire& wire =
        call.sending ? fabric.wire(fabric.rank, call.peer) : fabric.wire(call.peer, fabric.rank);
    const Claim claim{call.count, uint64_t(call.type)};
    const size_t piece = std::min(Fabric::kWireBytes, range.bytes - done);
    if (call.sending == (wire.full != 0)) return false;
    if (piece == 0) return true;
    std::byte* view = device.memory().reach(range.start + done, piece);
    if (call.sending) {
      wire.claim = claim;
      std::memcpy(wire.piece, view, piece);
    } else {
      require(wire.claim == claim, "a send and its receive differ in count or type");
      std::memcpy(view, wire.piece, piece);
    }
    done += piece;
    wire.full = call.sending;
    fabric.ring(call.peer);
    return !call.sending && done == range.bytes;
  }
};

}  // namespace

Work collectiveWork(Device& device, const std::shared_ptr<Fabric>& fabric,
                    const Collective& collective) {
  const RunningCollective running(device, *fabric, collective);
  ++issued().collectives;
  return {running, {running.send, running.receive}, fabric};
}

Work transferWork(Device& device, const std::shared_ptr<Fabric>& fabric,
                  const std::vector<Transfer>& transfers) {
  std::vector<RunningTransfer> pending;
  std::vector<Range> touches;
  for (const Transfer& transfer : transfers) {
    require(transfer.peer >= 0 && transfer.peer < fabric->size, "the peer is out of range");
    const Range range = checkedRange(device, transfer.address, transfer.count, transfer.type);
    for (const RunningTransfer& other : pending) {
      require((transfer.sending && other.call.sending) || !range.overlaps(other.range),
              "a group receives into memory that it also uses otherwise");
    }
    pending.push_back({transfer, range});
    touches.push_back(range);
    ++(transfer.sending ? issued().sends : issued().receives);
  }
  const auto advance = [&device, &links = *fabric, pending]() mutable {
    std::vector<RunningTransfer> unfinished;
    for (RunningTransfer& transfer : pending) {
      const bool queued = std::any_of(unfinished.begin(), unfinished.end(), [&](const auto& ahead) {
        return ahead.call.peer == transfer.call.peer && ahead.call.sending == transfer.call.sending;
      });
      if (queued || !transfer.advance(device, links)) unfinished.push_back(transfer);
    }
    pending = std::move(unfinished);
    return pending.empty();
  };
  return {advance, touches, fabric};
}

}  // namespace standin
