#include "util/signal_guard.h"

#include <link.h>

#include <csignal>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>
#include <system_error>

#include "util/clock.h"
#include "util/thread.h"

namespace collectives {
namespace {

// Other signals are left alone, since a library that takes one may also send it.
constexpr int kGuardedSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGILL,  SIGABRT,
                                   SIGBUS, SIGFPE, SIGSEGV, SIGPIPE, SIGTERM};
constexpr Duration kWatchInterval = 2ms;

using Action = struct sigaction;

struct Guards {
  std::mutex mutex;
  int count = 0;
  std::map<int, Action> programsActions;
};

// Never destroyed, since a start may still be blocked as the process exits.
Guards& guards() {
  static auto* const instance = new Guards;
  return *instance;
}

// Returns the path of the file that holds this code, which is empty for the executable. dladdr
// would wait for the loader's lock, and a library that hangs as it loads holds that.
std::string_view fileOf(uintptr_t address) {
  struct Search {
    uintptr_t address;
    const char* path;
  } search{address, ""};
  const auto visit = [](dl_phdr_info* file, size_t /*size*/, void* data) {
    Search& wanted = *static_cast<Search*>(data);
    for (int i = 0; i < file->dlpi_phnum; ++i) {
      const auto& segment = file->dlpi_phdr[i];
      const uintptr_t offset = wanted.address - file->dlpi_addr - segment.p_vaddr;
      if (segment.p_type != PT_LOAD || offset >= segment.p_memsz) continue;
      wanted.path = file->dlpi_name;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(visit, &search);
  return search.path;
}

// Node sets the default action when a signal's last listener is removed. It ignores a signal only
// as it starts, so a new SIG_IGN is a library's.
bool isPrograms(const Action& action) {
  if (action.sa_handler == SIG_DFL) return true;
  if (action.sa_handler == SIG_IGN) return false;
  const std::string_view path = fileOf(reinterpret_cast<uintptr_t>(action.sa_handler));
  const std::string_view name = path.substr(path.rfind('/') + 1);
  const bool isNode = name.empty() || name.find("libnode.") == 0 || name.find("libuv.") == 0;
  const size_t dot = name.rfind('.');
  return isNode || (dot != std::string_view::npos && name.substr(dot) == ".node");
}

void restore(int signal, Action& programs) {
  Action found{};
  sigaction(signal, nullptr, &found);
  if (found.sa_handler == programs.sa_handler) return;
  if (isPrograms(found)) {
    programs = found;
    return;
  }
  Action displaced{};
  sigaction(signal, &programs, &displaced);
  // JavaScript may have changed its listeners between the two calls.
  if (displaced.sa_handler != found.sa_handler && isPrograms(displaced)) {
    programs = displaced;
    sigaction(signal, &programs, nullptr);
  }
}

void saveAll() {
  auto& actions = guards().programsActions;
  for (const int signal : kGuardedSignals) sigaction(signal, nullptr, &actions[signal]);
  // A framework may have loaded the library first, and then Node's handlers are lost. But Node is
  // known to ignore SIGPIPE, which any write to a closed socket raises, even one of ours.
  if (!isPrograms(actions[SIGPIPE])) {
    actions[SIGPIPE] = {};
    actions[SIGPIPE].sa_handler = SIG_IGN;
  }
}

void restoreAll() {
  for (auto& [signal, action] : guards().programsActions) restore(signal, action);
}

}  // namespace

SignalGuard::SignalGuard() {
  const std::lock_guard lock(guards().mutex);
  if (guards().count == 0) saveAll();
  ++guards().count;
  try {
    watcher_ = startThread("coll-signals", [this] { watch(); });
  } catch (const std::system_error&) {
    // With no thread to spare, the handlers are restored only at the end.
  }
}

SignalGuard::~SignalGuard() {
  {
    const std::lock_guard lock(guards().mutex);
    restoreAll();
    --guards().count;
    finished_ = true;
  }
  wakeup_.notify_one();
  if (watcher_.joinable()) watcher_.join();
}

void SignalGuard::watch() {
  std::unique_lock lock(guards().mutex);
  while (!wakeup_.wait_for(lock, kWatchInterval, [this] { return finished_; })) restoreAll();
}

}  // namespace collectives
