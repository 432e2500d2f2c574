// Keeps the program's signal handlers while a library loads or starts.
//
// Libraries take signals without asking, and Node does not survive that. Synapse makes Ctrl-C loop
// for ever and disables its card at a SIGPIPE. UCX takes SIGSEGV, which V8 needs for WebAssembly's
// bounds checks.
#pragma once

#include <condition_variable>
#include <thread>

namespace collectives {

// While one exists, a handler that a library installs is replaced by the one before it. That takes
// a few milliseconds, and does not wait for the library, which may block for ever. Handlers that
// Node or an addon installs or removes meanwhile are kept. Guards may overlap, on any threads.
class SignalGuard {
 public:
  SignalGuard();
  ~SignalGuard();
  SignalGuard(const SignalGuard&) = delete;
  SignalGuard& operator=(const SignalGuard&) = delete;

 private:
  void watch();

  bool finished_ = false;
  std::condition_variable wakeup_;
  std::thread watcher_;
};

}  // namespace collectives
