#include "runtime/exit.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "runtime/executor.h"
#include "runtime/work_queue.h"
#include "util/wait_until.h"

namespace collectives {
namespace {

// A library that is stuck must not hold up the exit; one that is only slow may free its cards.
constexpr Duration kHurriedLimit = 300ms;
constexpr Duration kCleanLimit = 5s;
constexpr Duration kNap = 200us;

struct Duties {
  std::mutex mutex;
  std::map<Queue*, std::shared_ptr<Queue>> queues;
  std::vector<std::pair<std::function<void()>, Duration>> finishers;
  std::vector<std::shared_ptr<void>> kept;
  std::atomic<bool> spoiled{false};
  std::atomic<bool> done{false};
  pid_t process = getpid();
};

Duties& duties() {
  static auto* instance = new Duties;
  return *instance;
}

template <typename Read>
auto locked(Read read) {
  const std::lock_guard lock(duties().mutex);
  return read(duties());
}

void onExit(int status, void* /*argument*/) {
  // A forked child has none of our threads, and must not speak for its parent.
  if (getpid() != duties().process || duties().done.exchange(true)) return;
  // A library is ending the process. JavaScript still runs, and would be told that it had closed.
  if (syscall(SYS_gettid) != getpid()) return;
  for (const auto& entry : locked([](Duties& all) { return all.queues; })) entry.second->close();
  const bool clean = status == 0 && !duties().spoiled;
  const auto allGone = [] { return locked([](Duties& all) { return all.queues.empty(); }); };
  if (!waitUntil(allGone, clean ? kCleanLimit : kHurriedLimit, kNap) || !clean || duties().spoiled)
    return;

  for (const auto& finisher : locked([](Duties& all) { return all.finishers; })) {
    const auto finished = std::make_shared<std::atomic<bool>>(false);
    Strand::create(Strand::Thread::Shared)->start([finish = finisher.first, finished] {
      finish();
      *finished = true;
    });
    waitUntil([&] { return finished->load(); }, finisher.second, kNap);
  }
}

}  // namespace

void closeAtExit(const std::shared_ptr<Queue>& queue) {
  static std::once_flag once;
  std::call_once(once, [] { on_exit(onExit, nullptr); });
  locked([&](Duties& all) { all.queues[queue.get()] = queue; });
}

void forgetAtExit(Queue& queue) {
  locked([&](Duties& all) { all.queues.erase(&queue); });
}

bool isExiting() { return duties().done; }

void finishAtCleanExit(std::function<void()> finish, Duration limit) {
  locked([&](Duties& all) { all.finishers.emplace_back(std::move(finish), limit); });
  on_exit(onExit, nullptr);
}

void keepForGood(std::shared_ptr<void> thing) {
  locked([&](Duties& all) { all.kept.push_back(std::move(thing)); });
}

void spoilCleanExit() { duties().spoiled = true; }

}  // namespace collectives
