// Busy waiting.
#pragma once

#include <mutex>

namespace collectives {

// Tells the CPU that this is one step of a busy wait.
inline void cpuRelax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// A mutex that spins for a moment before it sleeps. It is for locks that two threads take with
// every call and hold very briefly, where the system calls of sleeping take longer than the wait.
class AdaptiveMutex {
 public:
  void lock() {
    constexpr int kTries = 64;
    for (int tries = kTries; tries > 0; --tries) {
      if (try_lock()) return;
      cpuRelax();
    }
    mutex_.lock();
  }

  bool try_lock() { return mutex_.try_lock(); }  // NOLINT(readability-identifier-naming)
  void unlock() { mutex_.unlock(); }

 private:
  std::mutex mutex_;
};

}  // namespace collectives
