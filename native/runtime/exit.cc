#include "runtime/exit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/executor.h"
#include "runtime/work_queue.h"
#include "util/clock.h"

namespace collectives {
namespace {

// How long the exit waits for the queues. After a failure a library may be stuck, and must not hold
// up the exit. Otherwise it is only slow, and should get to free its cards.
constexpr Duration kUncleanLimit = 300ms;
constexpr Duration kCleanLimit = 5s;
constexpr Duration kPollInterval = 200us;

struct ExitState {
  std::mutex mutex;
  std::map<WorkQueue*, std::shared_ptr<WorkQueue>> queues;
  std::vector<std::pair<std::function<void()>, Duration>> finishers;
  std::vector<std::weak_ptr<ExitHandler>> handlers;
  std::vector<std::shared_ptr<void>> kept;
  std::atomic<bool> unclean{false};
  std::atomic<bool> done{false};
  pid_t process = getpid();
};

ExitState& exitState() {
  static auto* instance = new ExitState;
  return *instance;
}

template <typename Read>
auto locked(Read read) {
  const std::lock_guard lock(exitState().mutex);
  return read(exitState());
}

void onExit(int status, void* /*argument*/) {
  // A forked child has none of our threads, and must not tell the peers that its parent has left.
  if (getpid() != exitState().process || exitState().done.exchange(true)) return;
  // On any other thread, it is a library that has called exit(). JavaScript is still running then,
  // and its calls would reject with ERR_CLOSED, which hides the cause.
  if (syscall(SYS_gettid) != getpid()) return;
  for (const auto& each : locked([](ExitState& all) { return all.handlers; })) {
    if (const std::shared_ptr<ExitHandler> handler = each.lock()) handler->onExit();
  }
  for (const auto& entry : locked([](ExitState& all) { return all.queues; })) entry.second->close();
  const bool clean = status == 0 && !exitState().unclean;
  const auto allGone = [] { return locked([](ExitState& all) { return all.queues.empty(); }); };
  if (!waitUntil(allGone, clean ? kCleanLimit : kUncleanLimit, kPollInterval) || !clean ||
      exitState().unclean)
    return;

  for (const auto& finisher : locked([](ExitState& all) { return all.finishers; })) {
    const auto finished = std::make_shared<std::atomic<bool>>(false);
    Executor::create(Executor::Thread::Shared)->start([finish = finisher.first, finished] {
      finish();
      *finished = true;
    });
    waitUntil([&] { return finished->load(); }, finisher.second, kPollInterval);
  }
}

}  // namespace

void closeAtExit(const std::shared_ptr<WorkQueue>& queue) {
  static std::once_flag once;
  std::call_once(once, [] { on_exit(onExit, nullptr); });
  locked([&](ExitState& all) { all.queues[queue.get()] = queue; });
}

void forgetAtExit(WorkQueue& queue) {
  locked([&](ExitState& all) { all.queues.erase(&queue); });
}

void callAtExit(const std::shared_ptr<ExitHandler>& handler) {
  locked([&](ExitState& all) {
    const auto isGone = [](const std::weak_ptr<ExitHandler>& each) { return each.expired(); };
    auto& handlers = all.handlers;
    handlers.erase(std::remove_if(handlers.begin(), handlers.end(), isGone), handlers.end());
    handlers.push_back(handler);
  });
}

bool isExiting() { return exitState().done; }

void finishAtCleanExit(std::function<void()> finish, Duration limit) {
  locked([&](ExitState& all) { all.finishers.emplace_back(std::move(finish), limit); });
  on_exit(onExit, nullptr);
}

void keepUntilExit(std::shared_ptr<void> thing) {
  locked([&](ExitState& all) { all.kept.push_back(std::move(thing)); });
}

void markExitUnclean() { exitState().unclean = true; }

bool isExitUnclean() { return exitState().unclean; }

}  // namespace collectives
