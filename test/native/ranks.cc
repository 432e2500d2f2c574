// Runs the cpu engine and the accelerator backend without Node, for the sanitizers to watch.
// The arguments name the backends: cpu, mock, bkcl or hccl (the mock, like that vendor).
#include "ranks.h"

#include <cstring>
#include <numeric>

#include "backends/ccl/backend.h"
#include "backends/ccl/mock/vendor.h"
#include "backends/cpu/backend.h"

namespace collectives::test {
namespace {

using Values = std::vector<int32_t>;

enum class Memory { Plain, Allocated, Card };

// Of its exact length, so that a stray access is seen.
class Array {
 public:
  Array(const Rank& self, Memory memory, const Values& values) : bytes_(values.size() * 4) {
    Backend& backend = self.communicator->backend();
    const auto* accelerator = dynamic_cast<AcceleratorBackend*>(&backend);
    if (memory == Memory::Card && accelerator != nullptr) {
      device_ = accelerator->device();
      const auto onCard = device_->allocate(bytes_);
      buffer = {onCard.get(), true};
      owner = onCard;
    } else if (const auto block = memory == Memory::Plain ? nullptr : backend.allocate(bytes_)) {
      buffer = {block->data(), false};
      owner = block;
    } else {
      const auto plain = std::make_shared<Values>(values.size());
      buffer = bufferOf(*plain);
      owner = plain;
    }
    write(values);
  }

  void write(Values values) const { copy(buffer, bufferOf(values)); }

  Values read() const {
    Values values(bytes_ / 4);
    copy(bufferOf(values), buffer);
    return values;
  }

  Buffer buffer;
  std::shared_ptr<void> owner;

 private:
  static Buffer bufferOf(Values& values) { return {reinterpret_cast<std::byte*>(values.data())}; }

  void copy(Buffer to, Buffer from) const {
    if (bytes_ == 0) return;
    if (!device_) return static_cast<void>(std::memcpy(to.address, from.address, bytes_));
    const std::shared_ptr<Task> task = device_->makeCopy(to, from, bytes_);
    std::future<Outcome> outcome = outcomeOf(*task);
    device_->submitCopy(task, {{buffer.address, bytes_}});
    expectSuccess(outcome.get());
  }

  size_t bytes_;
  std::shared_ptr<Device> device_;
};

Values inputOf(int rank, size_t length) {
  Values values(length);
  std::iota(values.begin(), values.end(), (rank + 1) * 100'000);
  return values;
}

Values resultOf(Operation operation, int root, const Rank& self, size_t length) {
  const Pattern pattern = patternOf(operation);
  Values result(length * pattern.outputBlocks(self.size));
  for (int giver = 0; giver < self.size; ++giver) {
    if (!pattern.gives(giver, root)) continue;
    const Values input = inputOf(giver, length * pattern.inputBlocks(self.size));
    for (size_t index = 0; index < length; ++index) {
      result[(pattern.perGiver ? giver * length : 0) + index] +=
          input[(pattern.perTaker ? self.rank * length : 0) + index];
    }
  }
  return result;
}

Call callOf(Operation operation, int root, size_t length, Buffer input, Buffer output) {
  Call call;
  call.operation = operation;
  call.dtype = DType::Int32;
  call.root = root;
  call.bytes = length * 4;
  call.input = input;
  call.output = output;
  return call;
}

void checkCollective(Rank& self, Operation operation, size_t length, Memory memory) {
  const Pattern pattern = patternOf(operation);
  const int root = pattern.fromRoot || pattern.toRoot ? static_cast<int>(length % self.size) : 0;
  const Array input(self, memory, inputOf(self.rank, length * pattern.inputBlocks(self.size)));
  const bool inPlace = operation == Operation::Allreduce || operation == Operation::Broadcast;
  const Array output =
      inPlace ? input : Array(self, memory, Values(length * pattern.outputBlocks(self.size)));
  const bool takes = pattern.takes(self.rank, root);
  expectSuccess(self.run(callOf(operation, root, length,
                                pattern.gives(self.rank, root) ? input.buffer : Buffer{},
                                takes ? output.buffer : Buffer{})));
  if (takes) EXPECT(output.read() == resultOf(operation, root, self, length));
}

// With the chunks that the Makefile sets, these lengths take every path.
void everyCollective(Rank& self) {
  for (const size_t length : {0, 1, 50, 2311}) {
    const auto mixed = static_cast<Memory>(self.rank % 3);
    for (const Memory memory : {Memory::Plain, Memory::Allocated, Memory::Card, mixed}) {
      for (int operation = 0; operation < static_cast<int>(Operation::Barrier); ++operation) {
        checkCollective(self, static_cast<Operation>(operation), length, memory);
      }
    }
  }
}

void queuedLists(Rank& self) {
  std::vector<Array> arrays;
  std::vector<std::future<Outcome>> outcomes;
  for (int lists = 0; lists < 4; ++lists) {
    const auto task = self.make<CollectiveTask>();
    task->call.operation = Operation::Allreduce;
    task->call.list.emplace();
    for (const size_t length : {3, 0, 901, 64}) {
      arrays.emplace_back(self, static_cast<Memory>(arrays.size() % 3), inputOf(self.rank, length));
      task->call.append(arrays.back().buffer, DType::Int32, length * 4);
    }
    outcomes.push_back(self.submit(task));
  }
  for (auto& outcome : outcomes) expectSuccess(outcome.get());
  for (const Array& array : arrays) {
    const Values sums = array.read();
    EXPECT(sums == resultOf(Operation::Allreduce, 0, self, sums.size()));
  }
}

void ring(Rank& self) {
  const int previous = (self.rank + self.size - 1) % self.size;
  for (const size_t length : {0, 1, 3001, 77, 3001}) {
    const Array sent(self, static_cast<Memory>(length % 3), inputOf(self.rank, length));
    const Array received(self, static_cast<Memory>(self.rank % 3), Values(length));
    const auto task = self.make<BatchTask>();
    const int next = (self.rank + 1) % self.size;
    task->batch = {
        {callOf(Operation::Send, next, length, sent.buffer, sent.buffer), {}},
        {callOf(Operation::Recv, previous, length, received.buffer, received.buffer), {}}};
    expectSuccess(self.run(task));
    EXPECT(received.read() == inputOf(previous, length));
  }
}

void objects(Rank& self) {
  const auto textOf = [](int rank) { return std::string(rank * 701, 'a' + rank); };
  const auto task = self.make<ObjectTask>();
  task->call.operation = Operation::AllgatherObject;
  task->given = textOf(self.rank);
  expectSuccess(self.run(task));
  for (int rank = 0; rank < self.size; ++rank) EXPECT(task->taken.at(rank) == textOf(rank));
}

void split(Rank& self) {
  const auto task = self.make<SplitTask>();
  task->color = self.rank % 2;
  expectSuccess(self.submit(task).get());
  Rank part(std::move(task->child));
  EXPECT(part.rank == self.rank / 2);
  checkCollective(part, Operation::Allreduce, 999, Memory::Allocated);
}

void mismatch(Rank& self) {
  for (const size_t odd : {0, 1, 1001}) {
    const size_t length = self.rank == 1 ? odd : 1000;
    const Array data(self, Memory::Allocated, inputOf(self.rank, length));
    const Call call = callOf(Operation::Allreduce, 0, length, data.buffer, data.buffer);
    EXPECT(blames(self.run(call), ErrorCode::Mismatch, 1));
    EXPECT(data.read() == inputOf(self.rank, length));
  }
}

void healthy(Rank& self) {
  if (self.size > 1) mismatch(self);
  for (const auto part : {everyCollective, queuedLists, ring, objects, split}) part(self);
}

// Reduces until a call fails. Rank 1 does `harm` in the middle of one. The array is written and
// freed at once, so any later access by the backend is a finding.
Outcome harmed(Rank& self, void (*harm)(Communicator&)) {
  constexpr size_t kLength = 20'000;
  const auto memory = static_cast<Memory>(self.size % 2);
  for (int calls = 0;; ++calls) {
    const Array data(self, memory, inputOf(self.rank, kLength));
    const auto task = self.make<CollectiveTask>();
    task->call = callOf(Operation::Allreduce, 0, kLength, data.buffer, data.buffer);
    // As in the binding: a library's thread may outlast the call.
    if (self.communicator->backend().runs() != Backend::Runs::OnCaller) {
      task->keepAlive.push_back(data.owner);
    }
    std::future<Outcome> pending = self.submit(task);
    if (self.rank == 1 && calls == 1) {
      std::this_thread::sleep_for(200us);
      harm(*self.communicator);
    }
    if (Outcome outcome = pending.get()) {
      if (task->keepAlive.empty()) data.write(Values(kLength));
      return outcome;
    }
    EXPECT(data.read() == resultOf(Operation::Allreduce, 0, self, kLength));
  }
}

void aborted(Rank& self) {
  EXPECT(blames(harmed(self, [](Communicator& it) { it.abort(""); }), ErrorCode::Aborted, 1));
}

void severed(Rank& self) {
  const Outcome outcome = harmed(self, [](Communicator& it) { it.group().mesh()->sever(); });
  EXPECT(self.rank == 1 || blames(outcome, ErrorCode::PeerLost, 1));
}

void closed(Rank& self) {
  const Outcome outcome = harmed(self, [](Communicator& it) { it.close(); });
  EXPECT(self.rank == 1 || blames(outcome, ErrorCode::PeerLost, 1));
}

void late(Rank& self) {
  if (self.rank != 1) return EXPECT(blames(self.run(Call(), 20ms), ErrorCode::Timeout, 1));
  while (!self.communicator->failed()) std::this_thread::sleep_for(1ms);
}

void check(const std::string& backend) {
  const BackendFactory factory = [&](int rank) -> std::unique_ptr<Backend> {
    if (backend == "cpu") return createCpuBackend();
    const AcceleratorBackend::Settings settings{rank, true, backend == "bkcl"};
    return std::make_unique<AcceleratorBackend>(mockVendor(backend), settings);
  };
  for (const int size : {1, 2, 3}) runJob(size, factory, healthy);
  if (backend == "cpu") runJob(5, factory, healthy);
  for (const auto failure : {aborted, severed, closed, late}) {
    for (const int size : {2, 3, 4}) runJob(size, factory, failure);
  }
}

}  // namespace
}  // namespace collectives::test

int main(int count, char** arguments) {
  for (int index = 1; index < count; ++index) {
    collectives::test::check(arguments[index]);
    std::printf("%s passed\n", arguments[index]);
  }
}
