#include "backends/ccl/p2p_schedule.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "transport/wire.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// The flags of a Transfer.
constexpr uint8_t kDirect = 1U << 0U;  // the library can use its array where it lies
constexpr uint8_t kAlone = 1U << 1U;   // no other communicator uses the rank's card

// Even ranks come first, so that a ring takes two steps rather than one for each rank.
bool leads(int rank, int peer) { return std::pair(rank % 2, rank) < std::pair(peer % 2, peer); }

Buffer arrayOf(const Transfer& transfer) {
  return transfer.outgoing() ? transfer.call.input : transfer.call.output;
}

}  // namespace

void P2pSchedule::Lane::update(Group& group) {
  while (!matched && !queue.empty()) {
    Transfer& transfer = *queue.front();
    if (!transfer.call.refusal && !matchSignature(group, transfer)) return;
    matched = !transfer.call.refusal && !transfer.error && transfer.call.bytes > 0;
    if (matched) return;
    pop();
    transfer.finish();
  }
}

void P2pSchedule::Lane::pop() {
  queue.pop_front();
  matched = false;
}

bool P2pSchedule::isDirect(const Transfer& transfer) const {
  return staging_.isAccessible(arrayOf(transfer), transfer.call.bytes,
                               sizeOf(fallbacks_.traits().word));
}

// Returns how much of a matched transfer goes into one request. Both sides work out the same.
size_t P2pSchedule::requestBytes(const Transfer& transfer) const {
  const Traits& traits = fallbacks_.traits();
  if ((transfer.flags & kDirect) == 0) return staging_.chunkBytes();
  return std::min(traits.maxCount, SIZE_MAX / sizeof(uint64_t)) * sizeOf(traits.word);
}

// The room is for all staged transfers together, so that they can share a group.
void P2pSchedule::reserve(const Transfer& transfer) {
  if (isIdle()) stagedBytes_ = 0;
  if (isDirect(transfer)) return;
  staging_.reserve(transfer.call.collective, stagedBytes_ + transfer.call.bytes);
  stagedBytes_ += roundUp(transfer.call.bytes, kCacheLine);
}

void P2pSchedule::post(Transfer& transfer) {
  transfer.flags = (isDirect(transfer) ? kDirect : 0U) | (launchOrder_.isAlone() ? kAlone : 0U);
  sendSignature(group_, transfer);
  Lanes& lanes = peers_[transfer.peer()];
  (transfer.outgoing() ? lanes.sends : lanes.receives).queue.push_back(&transfer);
}

void P2pSchedule::progress(FunctionRef<bool()> interrupted, Waiter& waiter) {
  while (!peers_.empty() && !interrupted()) {
    size_t ready = 0;
    const auto hasNews = [&] {
      return (ready = countReady()) > 0 || peers_.empty() || interrupted();
    };
    waiter.forPeers([&] { waiter.await(hasNews); });
    if (ready == 0) continue;
    if (ready < peers_.size()) waitForMore(waiter);
    chooseGroup();
    runGroup(waiter);
  }
}

size_t P2pSchedule::countReady() {
  size_t ready = 0;
  for (auto entry = peers_.begin(); entry != peers_.end();) {
    auto& [peer, lanes] = *entry;
    update(peer, lanes);
    ready += lanes.ready ? 1 : 0;
    const bool done = lanes.sends.queue.empty() && lanes.receives.queue.empty();
    entry = done ? peers_.erase(entry) : std::next(entry);
  }
  return ready;
}

void P2pSchedule::update(int peer, Lanes& lanes) {
  const bool leading = leads(group_.rank(), peer);
  if (lanes.ready && !leading) return;
  // A schedule arrives after the signatures of the transfers that it names. Taking it before the
  // update ensures that the update finds them.
  const auto schedule = leading ? std::nullopt : group_.take(peer, Message::Kind::P2pSchedule);
  lanes.sends.update(group_);
  lanes.receives.update(group_);
  bool sending = leading && lanes.sends.matched;
  bool receiving = leading && lanes.receives.matched;
  if (schedule) {
    Reader reader(schedule->bytes);
    receiving = reader.get<bool>();
    sending = reader.get<bool>();
  }
  if (sending || receiving)
    lanes.ready = {peer, lanes.sends.frontIf(sending), lanes.receives.frontIf(receiving)};
}

// A card has its own links to each peer, so it pays to wait for the other peers for about as long
// as the transfers that are ready would take alone, at 10 GB/s.
void P2pSchedule::waitForMore(Waiter& waiter) {
  size_t bytes = 0;
  for (const auto& entry : peers_) {
    const std::optional<Exchange>& ready = entry.second.ready;
    if (ready && !needsVote(*ready))
      ready->forEach([&](const Transfer& transfer) { bytes += transfer.call.bytes; });
  }
  if (bytes == 0) return;
  const Duration limit = std::min<Duration>(50us + bytes * 1ns / 10, 2ms);
  const Instant until = Clock::now() + limit;
  waiter.poll([&] { return countReady() == peers_.size() || Clock::now() >= until; }, limit);
}

// HCCL's first transfer with a rank of another host blocks the thread, which must then not be
// needed for another communicator's vote. So that transfer has a vote even if the ranks were alone.
bool P2pSchedule::needsVote(const Exchange& exchange) const {
  const Traits& traits = fallbacks_.traits();
  const bool mayBlock = traits.oneThread && group_.members()[exchange.peer].host !=
                                                group_.members()[group_.rank()].host;
  bool needed = false;
  exchange.forEach([&](const Transfer& transfer) {
    needed |=
        (transfer.flags & kAlone) == 0 || (mayBlock && usedLanes_.count(transfer.lane()) == 0);
  });
  return needed && traits.sharesQueues;
}

// An exchange that takes a vote or several requests runs alone, since its peer must keep step.
void P2pSchedule::chooseGroup() {
  std::array<size_t, 2> staged{};  // for receives, and for sends
  for (auto& entry : peers_) {
    const std::optional<Exchange> exchange = entry.second.ready;
    if (!exchange) continue;
    bool runsAlone = needsVote(*exchange);
    std::array<size_t, 2> total = staged;
    exchange->forEach([&](const Transfer& transfer) {
      runsAlone |= transfer.call.bytes > requestBytes(transfer);
      if (!isDirect(transfer))
        total[transfer.outgoing() ? 1 : 0] += roundUp(transfer.call.bytes, kCacheLine);
    });
    const bool fits = std::max(total[0], total[1]) <= staging_.capacity();
    if (!running_.empty() && (runsAlone || !fits)) continue;
    commit(*exchange);
    if (runsAlone) return;
    staged = total;
  }
}

void P2pSchedule::commit(const Exchange& exchange) {
  const bool sending = exchange.send != nullptr;
  const bool receiving = exchange.receive != nullptr;
  if (leads(group_.rank(), exchange.peer)) {
    group_.send(exchange.peer,
                {Message::Kind::P2pSchedule, Writer().put(sending).put(receiving).take(), {}});
  }
  Lanes& lanes = peers_.at(exchange.peer);
  if (sending) lanes.sends.pop();
  if (receiving) lanes.receives.pop();
  lanes.ready.reset();
  running_.push_back(exchange);
}

void P2pSchedule::runGroup(Waiter& waiter) {
  const Exchange& first = running_.front();
  launchOrder_.acquireForP2p(needsVote(first) ? std::optional(first.peer) : std::nullopt, waiter);
  for (size_t index = 0; runChunk(index, waiter);) ++index;
  launchOrder_.release();
  for (const Exchange& exchange : std::exchange(running_, {})) {
    exchange.forEach([&](Transfer& transfer) {
      usedLanes_.insert(transfer.lane());
      transfer.finish();
    });
    const Lanes& lanes = peers_.at(exchange.peer);
    if (lanes.sends.queue.empty() && lanes.receives.queue.empty()) peers_.erase(exchange.peer);
  }
}

// Runs one request of each transfer as a group. Returns false if none has that many.
bool P2pSchedule::runChunk(size_t index, Waiter& waiter) {
  struct Download {
    Buffer to;
    Range from;
  };
  const Staging::Slot& slot = staging_.slot(0);
  std::vector<P2pRequest> requests;
  std::vector<Download> downloads;
  std::array<size_t, 2> used{};
  for (const Exchange& exchange : running_) {
    exchange.forEach([&](const Transfer& transfer) {
      const Range range = Range{0, transfer.call.bytes}.piece(index, requestBytes(transfer));
      if (range.length == 0) return;
      const Buffer array = arrayOf(transfer) + range.offset;
      std::byte* address = array.address;
      if (!isDirect(transfer)) {
        size_t& offset = used[transfer.outgoing() ? 1 : 0];
        address = (transfer.outgoing() ? slot.input : slot.output).data() + offset;
        transfer.outgoing() ? staging_.up().upload(slot.input.data(), offset, array, range.length)
                            : downloads.push_back({array, {offset, range.length}});
        offset += roundUp(range.length, kCacheLine);
      }
      requests.push_back({transfer.outgoing(), exchange.peer, address,
                          divideUp(range.length, sizeOf(fallbacks_.traits().word))});
    });
  }
  if (requests.empty()) return false;
  staging_.up().finish(waiter);
  fallbacks_.start(requests);
  fallbacks_.finish(waiter);
  for (const auto& [to, from] : downloads)
    staging_.down().download(to, slot.output.data(), from.offset, from.length);
  staging_.down().finish(waiter);
  return true;
}

}  // namespace collectives
