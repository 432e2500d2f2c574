#include "backends/ccl/mpi/world.h"

#include <algorithm>
#include <utility>

#include "core/error.h"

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

int ask(const Function<int*>& question) {
  int answer = 0;
  question(&answer);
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

  if (ask(api_.initialized) == 0) {
    int provided = 0;
    api_.initThread(nullptr, nullptr, kThreadFunneled, &provided);
    state_ = State::Ours;
    api_.commSetErrhandler(api_.abi.world, api_.abi.errorsReturn);
    api_.commSetErrhandler(api_.abi.self, api_.abi.errorsReturn);
  } else if (ask(api_.queryThread) == kThreadMultiple) {
    state_ = State::Adopted;
  } else {
    throw Error(ErrorCode::Unavailable,
                "Other code in this process has started MPI for one thread at a time. Have it ask "
                "MPI_Init_thread for MPI_THREAD_MULTIPLE");
  }
  api_.commRank(api_.abi.world, &rank_);
  api_.commSize(api_.abi.world, &size_);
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
// communicators in opposite orders would wait for ever. Members therefore enter it only once all
// have promised it their thread, and a process makes that promise only to the least ticket it has.
Handle World::connect(const ConnectInfo& info) {
  const std::string ticket = agreeOnTicket(info);
  const auto takeBackPromise = [&] {
    if (promisedTo_ == ticket) promisedTo_.clear();
  };
  waiting_.insert(ticket);
  const Finally leave([&] {
    waiting_.erase(ticket);
    takeBackPromise();
  });
  for (;; takeBackPromise()) {
    if (promisedTo_.empty() && *waiting_.begin() == ticket) promisedTo_ = ticket;
    const auto promises = info.allgather(promisedTo_);
    if (std::count(promises.begin(), promises.end(), ticket) == info.size) {
      return create(info.jobRanks);
    }
  }
}

// A name for the communicator that no other in the job has. A member that is not where it should
// be in MPI's world gives none, so that the others do not wait for it.
std::string World::agreeOnTicket(const ConnectInfo& info) {
  try {
    start();
    // The first communicator is the whole job.
    requireRankAndSize(info.jobRanks[info.rank], checked_ ? size_ : info.size);
  } catch (const Error&) {
    info.allgather("");
    throw;
  }
  const auto tickets =
      info.allgather(std::to_string(rank_) + "." + std::to_string(++ticketsIssued_));
  std::vector<int> astray;
  for (int rank = 0; rank < info.size; ++rank) {
    if (tickets[rank].empty()) astray.push_back(rank);
  }
  if (astray.empty()) return tickets.front();
  throw Error(ErrorCode::Rendezvous,
              "MPI did not start as part of this job on " + describeRanks(astray) +
                  ". The error there says why",
              astray);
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
