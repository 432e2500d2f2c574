#include "backends/ccl/mpi/world.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "core/error.h"
#include "util/signal_guard.h"

namespace collectives::mpi {
namespace {

constexpr int kThreadFunneled = 1;
constexpr int kThreadMultiple = 3;

template <typename Action>
class Finally {
 public:
  explicit Finally(Action action) : action_(std::move(action)) {}
  Finally(const Finally&) = delete;
  Finally& operator=(const Finally&) = delete;
  ~Finally() { action_(); }

 private:
  Action action_;
};

int query(const Function<int*>& function) {
  int answer = 0;
  function(&answer);
  return answer;
}

std::string describeRankAndSize(int rank, int size) {
  return "rank " + std::to_string(rank) + " of " + std::to_string(size);
}

}  // namespace

void World::start() {
  if (finished()) {
    throw Error(ErrorCode::Unavailable, "MPI has been finalised, and cannot start twice");
  }
  if (state_ != State::Unstarted) return;

  if (query(api_.initialized) == 0) {
    const SignalGuard guard;
    int provided = 0;
    api_.initThread(nullptr, nullptr, kThreadFunneled, &provided);
    state_ = State::Ours;
    api_.commSetErrhandler(api_.abi.world, api_.abi.errorsReturn);
    api_.commSetErrhandler(api_.abi.self, api_.abi.errorsReturn);
  } else if (query(api_.queryThread) == kThreadMultiple) {
    state_ = State::Adopted;
  } else {
    throw Error(ErrorCode::Unavailable,
                "Other code in this process has started MPI for one thread at a time. Have it ask "
                "MPI_Init_thread for MPI_THREAD_MULTIPLE");
  }
  api_.commRank(api_.abi.world, &rank_);
  api_.commSize(api_.abi.world, &size_);
  progress_ = std::make_shared<Progress>(api_, rank_);
  callAtExit(progress_);
}

void World::requireRankAndSize(int rank, int size) {
  if (rank != rank_ || size != size_) {
    throw Error(ErrorCode::Rendezvous,
                "The launcher started this process as " + describeRankAndSize(rank, size) +
                    ", but " + api_.version + " (" + api_.library.path() + ") sees it as " +
                    describeRankAndSize(rank_, size_) +
                    ". Start the job with that library's own mpirun, or set COLLECTIVES_MPI_PATH "
                    "to the folder of the launcher's library",
                {rank});
  }
  checked_ = true;
}

// MPI_Comm_create_group blocks the one MPI thread, so two processes that entered it for two
// communicators in opposite orders would deadlock.
Handle World::connect(const ConnectInfo& info) {
  startOnAllRanks(info);
  DistributedLock lock(thread_);
  lock.acquire([&](const LockVote& vote) { return vote.mergedOver(info.group, info.waiter); }, true,
               info.waiter);
  return create(info.jobRanks);
}

// Throws on every rank unless MPI has started on all of them, each in its right place.
void World::startOnAllRanks(const ConnectInfo& info) {
  std::exception_ptr failure;
  try {
    start();
    // The first communicator is the whole job.
    requireRankAndSize(info.jobRanks[info.rank], checked_ ? size_ : info.size);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  const std::vector<std::string> started = info.allgather(failure ? "" : "started");
  if (failure) std::rethrow_exception(failure);

  std::vector<int> failed;
  for (int rank = 0; rank < info.size; ++rank) {
    if (started[rank].empty()) failed.push_back(rank);
  }
  if (failed.empty()) return;
  throw Error(ErrorCode::Rendezvous,
              "MPI did not start as part of this job on " + describeRanks(failed) +
                  ". The error there says why",
              failed);
}

Handle World::create(const std::vector<int>& jobRanks) {
  Handle everyone = 0;
  api_.commGroup(api_.abi.world, &everyone);
  const Finally freeEveryone([&] { api_.groupFree.attempt(&everyone); });
  Handle members = 0;
  api_.groupIncl(everyone, static_cast<int>(jobRanks.size()), jobRanks.data(), &members);
  const Finally freeMembers([&] { api_.groupFree.attempt(&members); });

  Handle communicator = 0;
  api_.commCreateGroup(api_.abi.world, members, 0, &communicator);
  api_.commSetErrhandler(communicator, api_.abi.errorsReturn);
  return communicator;
}

bool World::finished() const noexcept {
  int finalized = 0;
  api_.finalized.attempt(&finalized);
  return finalized != 0;
}

void World::release(Handle communicator) noexcept {
  if (!finished()) api_.commFree.attempt(&communicator);
}

void World::finish() noexcept {
  if (state_ == State::Ours && !finished()) api_.finalize.attempt();
}

}  // namespace collectives::mpi
