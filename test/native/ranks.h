// Jobs whose ranks are threads, driven below the binding as it would drive them.
#pragma once

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "comm/tasks.h"

#define EXPECT(condition) collectives::test::expect(condition, #condition, __LINE__)

namespace collectives::test {

inline void expect(bool holds, const char* condition, int line) {
  if (holds) return;
  std::fprintf(stderr, "Line %d expected %s\n", line, condition);
  std::_Exit(1);
}

using Completion = std::optional<Error>;

inline void expectSuccess(const Completion& completion) {
  expect(!completion, completion ? completion->what() : "", __LINE__);
}

inline bool blames(const Completion& completion, ErrorCode code, int rank) {
  if (completion && completion->code == code && completion->ranks == std::vector{rank}) return true;
  std::fprintf(stderr, "%s\n", completion ? completion->what() : "The call succeeded");
  return false;
}

inline std::future<Completion> completionOf(Task& task) {
  struct Promise final : CompletionHandler, std::promise<Completion> {
    void onComplete(const std::shared_ptr<Task>& /*task*/, const Completion& error) override {
      set_value(error);
    }
    void onWarning(const std::string& /*message*/) override {}
  };
  const auto promise = std::make_shared<Promise>();
  task.handler = promise;
  return promise->get_future();
}

class Rank {
 public:
  explicit Rank(std::shared_ptr<Communicator> opened)
      : communicator(std::move(opened)),
        rank(communicator->group().rank()),
        size(communicator->group().size()) {}
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;

  ~Rank() {
    const auto gone = std::make_shared<std::promise<void>>();
    communicator->queue().whenTornDown([gone] { gone->set_value(); });
    communicator->queue().close();
    gone->get_future().wait();
  }

  template <typename Kind>
  std::shared_ptr<Kind> make() const {
    return std::make_shared<Kind>(*communicator);
  }

  std::future<Completion> submit(const std::shared_ptr<Task>& task) const {
    std::future<Completion> completion = completionOf(*task);
    communicator->queue().submit(task);
    return completion;
  }

  // By turns on this thread, moved off it part-way, and in the background.
  Completion run(const std::shared_ptr<Task>& task) {
    const Budget budget = ++calls_ % 3 == 0 ? Budget{kForever, 2ms} : Budget{20us, 10us};
    if (calls_ % 3 != 2 && communicator->tryOnCaller(*task, budget)) return std::nullopt;
    return submit(task).get();
  }

  Completion run(Call call, Duration timeout = kForever) {
    const auto task = make<CollectiveTask>();
    task->call = std::move(call);
    task->timeout = timeout;
    return run(task);
  }

  const std::shared_ptr<Communicator> communicator;
  const int rank;
  const int size;

 private:
  int calls_ = rank;
};

using BackendFactory = std::function<std::unique_ptr<Backend>(int rank)>;

inline void runJob(int size, const BackendFactory& backendFor, void (*program)(Rank&)) {
  std::vector<std::unique_ptr<Listener>> listeners;
  std::vector<PeerAddress> addresses;
  std::vector<Group::Member> members;
  for (int rank = 0; rank < size; ++rank) {
    listeners.push_back(std::make_unique<Listener>(LinkSettings{}));
    addresses.push_back({std::nullopt, listeners.back()->port(), "token", "token"});
    members.push_back({rank, 0, 0});
  }

  std::atomic<int> opened{0};
  const auto join = [&](int rank) {
    auto group = std::make_unique<Group>(std::make_shared<Mesh>(rank));
    group->setMembers(members, rank);
    Rank self(Communicator::create(std::move(group), backendFor(rank),
                                   std::make_shared<Monitor>(Monitor::Settings{})));
    const auto open = self.make<OpenTask>();
    open->listener = std::move(listeners[rank]);
    open->addresses = addresses;
    expectSuccess(self.submit(open).get());
    // A program may fail the job at once, which must not catch a peer still opening.
    for (++opened; opened < size;) std::this_thread::yield();
    program(self);
  };
  std::vector<std::thread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) threads.emplace_back(join, rank);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace collectives::test
