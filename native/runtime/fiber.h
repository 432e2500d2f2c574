#pragma once

#include <ucontext.h>

#include <functional>

namespace collectives {

// A function with a stack of its own, which gives up its thread and is resumed there later.
// Never suspend inside a catch block: the exception being handled belongs to the thread.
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
  static void enter();

  std::function<void()> body_;
  void* stack_;
  ucontext_t inside_{};
  ucontext_t outside_{};
  bool ended_ = false;
};

}  // namespace collectives
