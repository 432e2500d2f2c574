#include "core/signals.h"

#include <algorithm>
#include <atomic>
#include <csignal>
#include <iterator>

namespace standin {
namespace {

constexpr int kSignals[] = {SIGHUP, SIGINT, SIGQUIT, SIGILL,  SIGABRT,
                            SIGBUS, SIGFPE, SIGSEGV, SIGPIPE, SIGTERM};

struct sigaction earlierActions[NSIG];
std::atomic<void (*)()> libraryHook{nullptr};

void handleSignal(int number, siginfo_t* info, void* context) {
  libraryHook.load()();
  const struct sigaction& earlier = earlierActions[number];
  if (earlier.sa_handler == SIG_IGN) return;
  if (earlier.sa_handler == SIG_DFL) {
    signal(number, SIG_DFL);
    raise(number);
  } else if (earlier.sa_flags & SA_SIGINFO) {
    earlier.sa_sigaction(number, info, context);
  } else {
    earlier.sa_handler(number);
  }
}

bool isTaken(int number) {
  struct sigaction current {};
  sigaction(number, nullptr, &current);
  return current.sa_sigaction == handleSignal;
}

}  // namespace

void takeSignals(void (*onSignal)()) {
  libraryHook = onSignal;
  struct sigaction action {};
  action.sa_sigaction = handleSignal;
  action.sa_flags = SA_SIGINFO;
  for (const int number : kSignals) {
    if (!isTaken(number)) sigaction(number, &action, &earlierActions[number]);
  }
}

size_t signalsTaken() { return std::count_if(std::begin(kSignals), std::end(kSignals), isTaken); }

}  // namespace standin
