#include "core/fiber.h"

#include <sys/mman.h>

#include <utility>

#include "core/arithmetic.h"
#include "core/error.h"

namespace collectives {
namespace {

// Vendor libraries run on it, and expect a thread's usual stack.
constexpr size_t kStackBytes = 8 * kMiB;
constexpr size_t kGuardBytes = 64 * kKiB;

// makecontext cannot pass a pointer portably.
thread_local Fiber* entering = nullptr;

}  // namespace

Fiber::Fiber(std::function<void()> body)
    : body_(std::move(body)),
      stack_(mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0)) {
  if (stack_ == MAP_FAILED) throw systemError(ErrorCode::OutOfMemory, "allocate a stack");
  mprotect(stack_, kGuardBytes, PROT_NONE);
  getcontext(&inside_);
  inside_.uc_stack.ss_sp = stack_;
  inside_.uc_stack.ss_size = kStackBytes;
  inside_.uc_link = &outside_;
  makecontext(&inside_, enter, 0);
}

Fiber::~Fiber() { munmap(stack_, kStackBytes); }

bool Fiber::resume() {
  entering = this;
  swapcontext(&outside_, &inside_);
  return ended_;
}

void Fiber::suspend() { swapcontext(&inside_, &outside_); }

void Fiber::enter() {
  Fiber* fiber = entering;
  fiber->body_();
  fiber->ended_ = true;
}

}  // namespace collectives
