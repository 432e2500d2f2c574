#include "runtime/fiber.h"

#include <cxxabi.h>
#include <sys/mman.h>

#include <utility>

#include "core/error.h"
#include "util/sizes.h"

#if defined(__SANITIZE_ADDRESS__)
#include <sanitizer/common_interface_defs.h>
#endif

namespace collectives {
namespace {

// Vendor libraries run on a fiber's stack, and expect as much room as a thread usually has.
constexpr size_t kStackBytes = 8 * kMiB;
constexpr size_t kGuardBytes = 64 * kKiB;

// makecontext cannot pass a pointer portably.
thread_local Fiber* entering = nullptr;

struct Stack {
  const void* bottom;
  size_t bytes;
};

thread_local Stack threadStack{};

// AddressSanitizer must be told of each change of stack. `resumable` is null if the old one ends.
#if defined(__SANITIZE_ADDRESS__)
void leaveFor(Stack next, void** resumable) {
  __sanitizer_start_switch_fiber(resumable, next.bottom, next.bytes);
}
Stack arrive(void* resumed) {
  Stack previous{};
  __sanitizer_finish_switch_fiber(resumed, &previous.bottom, &previous.bytes);
  return previous;
}
#else
void leaveFor(Stack /*next*/, void** /*resumable*/) {}
Stack arrive(void* /*resumed*/) { return {}; }
#endif

// Returns the stack from which this one is resumed.
Stack switchTo(Stack next, ucontext_t& from, const ucontext_t& to) {
  void* resumable = nullptr;
  leaveFor(next, &resumable);
  swapcontext(&from, &to);
  return arrive(resumable);
}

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
  auto& ofThread = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
  std::swap(ofThread, exceptions_);
  switchTo({stack_, kStackBytes}, outside_, inside_);
  std::swap(ofThread, exceptions_);
  return ended_;
}

void Fiber::suspend() { switchTo(threadStack, inside_, outside_); }

void Fiber::enter() {
  threadStack = arrive(nullptr);
  Fiber* fiber = entering;
  fiber->body_();
  fiber->ended_ = true;
  leaveFor(threadStack, nullptr);
}

}  // namespace collectives
