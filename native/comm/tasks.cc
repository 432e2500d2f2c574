#include "comm/tasks.h"

#include <algorithm>
#include <mutex>
#include <tuple>
#include <utility>

#include "comm/p2p_matching.h"
#include "transport/wire.h"

namespace collectives {
namespace {

template <typename Value>
Buffer bufferOf(Value* values) {
  return {reinterpret_cast<std::byte*>(values), false};
}

// Tells a split that its child has opened, or why not.
class OpenHandler final : public CompletionHandler {
 public:
  void onComplete(const std::shared_ptr<Task>& /*task*/,
                  const std::optional<Error>& error) override {
    const std::lock_guard lock(mutex_);
    completion_ = error;
  }
  void onWarning(const std::string& /*message*/) override {}  // the parent warns for both

  std::optional<std::optional<Error>> completion() {
    const std::lock_guard lock(mutex_);
    return completion_;
  }

 private:
  std::mutex mutex_;
  std::optional<std::optional<Error>> completion_;
};

}  // namespace

bool OpenTask::run(Waiter& waiter) {
  const Call joining;
  Group& group = communicator.group();
  return communicator.runInOrder(joining, waiter, [&] {
    if (listener) {
      group.mesh()->connect(connectMesh(group.rank(), *listener, addresses, waiter));
      listener.reset();
    }
    communicator.backend().open(group, waiter);
    return true;
  });
}

bool CollectiveTask::run(Waiter& waiter) {
  return communicator.runInOrder(call, waiter,
                                 [&] { return communicator.backend().run(call, waiter); });
}

bool BatchTask::run(Waiter& waiter) {
  const int rank = communicator.group().rank();
  const auto isWithSelf = [&](const Transfer& transfer) { return transfer.peer() == rank; };
  const bool anyWithSelf = std::any_of(batch.begin(), batch.end(), isWithSelf);
  if (anyWithSelf && waiter.onCaller()) return false;
  return communicator.runInOrder(batch, waiter, [&] {
    Backend& backend = communicator.backend();
    if (!backend.run(batch, waiter)) return false;
    for (const auto& [send, receive] : pairWithSelf(batch, rank)) {
      backend.copy(receive->call.output, send->call.input, send->call.bytes, waiter);
    }
    return true;
  });
}

bool ObjectTask::run(Waiter& waiter) {
  if (waiter.onCaller()) return false;
  // The buffers of a failed step must outlive it, as a program's arrays do.
  struct Buffers {
    uint64_t size = 0;
    std::vector<uint64_t> sizes;
    std::string all;
  };
  const auto buffers = std::make_shared<Buffers>();
  keepAlive.push_back(buffers);
  const auto move = [&](CollectiveType collective, Buffer input, Buffer output, size_t bytes) {
    Call step = call;
    step.issuedAs = call.collective;
    std::tie(step.collective, step.input, step.output, step.bytes) =
        std::tie(collective, input, output, bytes);
    communicator.backend().run(step, waiter);
  };

  return communicator.runInOrder(call, waiter, [&] {
    auto& [size, sizes, all] = *buffers;
    size = input.size();
    sizes.resize(communicator.group().size());
    move(CollectiveType::Allgather, bufferOf(&size), bufferOf(sizes.data()), sizeof size);
    const size_t longest = *std::max_element(sizes.begin(), sizes.end());
    input.resize(longest);
    if (call.collective == CollectiveType::BroadcastObject) {
      move(CollectiveType::Broadcast, bufferOf(input.data()), bufferOf(input.data()), longest);
      results.push_back(std::move(input));
      return true;
    }
    all.resize(longest * sizes.size());
    move(CollectiveType::Allgather, bufferOf(input.data()), bufferOf(all.data()), longest);
    for (const uint64_t each : sizes) results.push_back(all.substr(results.size() * longest, each));
    return true;
  });
}

SplitTask::~SplitTask() {
  if (child) child->queue().close();
}

bool SplitTask::run(Waiter& waiter) {
  Call call;
  call.issuedAs = CollectiveType::Split;
  call.name = name;
  return communicator.runInOrder(call, waiter, [&] {
    communicator.backend().run(call, waiter);
    if (auto group = formGroup(waiter)) {
      child = Communicator::create(std::move(group), communicator.backend().createChild());
      openChild(waiter);
    }
    return true;
  });
}

std::unique_ptr<Group> SplitTask::formGroup(Waiter& waiter) {
  Group& parent = communicator.group();
  auto group = std::make_unique<Group>(parent.mesh());
  const std::vector<std::string> requests = parent.allgather(
      color ? Writer().put(*color).put(key).put(group->contextId()).take() : "", waiter);
  if (!color) return nullptr;

  std::vector<std::tuple<int64_t, int, uint32_t>> entries;  // key, parent rank, context id
  for (int rank = 0; rank < parent.size(); ++rank) {
    Reader reader(requests[rank]);
    if (reader.atEnd() || reader.get<int64_t>() != *color) continue;
    const auto theirKey = reader.get<int64_t>();
    entries.emplace_back(theirKey, rank, reader.get<uint32_t>());
  }
  std::sort(entries.begin(), entries.end());

  std::vector<Group::Member> members;
  int ownRank = 0;
  for (const auto& entry : entries) {
    if (std::get<int>(entry) == parent.rank()) ownRank = static_cast<int>(members.size());
    members.push_back(parent.members()[std::get<int>(entry)]);
    members.back().contextId = std::get<uint32_t>(entry);
  }
  group->setMembers(std::move(members), ownRank);
  return group;
}

// The child opens while the parent's split is still running, so that a library sees every rank's
// calls in one order.
void SplitTask::openChild(Waiter& waiter) {
  const auto opening = std::make_shared<OpenHandler>();
  auto task = std::make_shared<OpenTask>(*child);
  task->handler = opening;
  child->queue().submit(std::move(task));
  waiter.poll([&] { return opening->completion().has_value(); }, 200us);
  std::optional<Error> error = opening->completion().value();
  if (!error) return;

  // The child's ranks mean nothing to the caller, who has only the parent's.
  const Group& parent = communicator.group();
  for (int& rank : error->ranks) {
    const int jobRank = child->group().members()[rank].jobRank;
    for (rank = 0; parent.members()[rank].jobRank != jobRank;) ++rank;
  }
  std::sort(error->ranks.begin(), error->ranks.end());
  if (error->code == ErrorCode::InvalidArgument || error->code == ErrorCode::OutOfMemory) {
    throw Recoverable(*error);
  }
  // The parent is about to fail for the same loss, with a message in its own ranks.
  if (error->code == ErrorCode::PeerLost) waiter.await([] { return false; });
  throw Error(*error);
}

}  // namespace collectives
