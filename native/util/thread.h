#pragma once

#include <pthread.h>

#include <thread>
#include <utility>

namespace collectives {

// Starts a thread that top and gdb show by `name`, of which Linux allows 15 characters.
template <typename Body>
std::thread startThread(const char* name, Body body) {
  return std::thread([name, body = std::move(body)]() mutable {
    pthread_setname_np(pthread_self(), name);
    body();
  });
}

}  // namespace collectives
