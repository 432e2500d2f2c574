#pragma once

#include <ucontext.h>

#include <functional>

namespace collectives {

// A function with a stack of its own, which gives up its thread and is resumed there later.
class Fiber {
 public:
  explicit Fiber(std::function<void()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  // Runs the body until it suspends or ends, and returns whether it has ended.
  bool resume();

  // Called by the body, to return from `resume`.
  void suspend();

 private:
  // What the C++ runtime keeps for each thread about the exceptions in progress: the
  // __cxa_eh_globals of the Itanium ABI. Each fiber has its own, so it may suspend inside a catch
  // block or a destructor.
  struct Exceptions {
    void* caught = nullptr;
    unsigned uncaught = 0;
  };

  static void enter();

  std::function<void()> body_;
  void* stack_;
  ucontext_t inside_{};
  ucontext_t outside_{};
  Exceptions exceptions_;
  bool ended_ = false;
};

}  // namespace collectives
