// Two fibers that suspend inside catch blocks must each keep their own exception.
#include "runtime/fiber.h"

#include <cstdio>
#include <memory>

int main() {
  using collectives::Fiber;
  std::unique_ptr<Fiber> fibers[2];
  for (const int index : {0, 1}) {
    fibers[index] = std::make_unique<Fiber>([&fibers, index] {
      try {
        try {
          throw int{index};
        } catch (...) {
          fibers[index]->suspend();
          throw;
        }
      } catch (const int caught) {
        std::printf("%d caught %d\n", index, caught);
      }
    });
  }
  for (const int index : {0, 1, 0, 1}) fibers[index]->resume();
}
