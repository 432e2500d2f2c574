// Runs the cpu engine and the accelerator backend without Node, for the sanitizers to watch.
// The arguments name the backends: cpu, mock, mock-like-bkcl or mock-like-hccl.
#include "ranks.h"

#include <cstring>
#include <numeric>

#include "backends/ccl/backend.h"
#include "backends/ccl/mock/vendor.h"
#include "backends/cpu/backend.h"
#include "comm/batch.h"
#include "util/env_param.h"

namespace collectives::test {
namespace {

using Values = std::vector<int32_t>;

enum class Memory { Plain, Allocated, OnDevice };

// Of its exact length, so that a stray access is seen.
class Array {
 public:
  Array(const Rank& self, Memory memory, const Values& values) : bytes_(values.size() * 4) {
    Backend& backend = self.communicator->backend();
    if (memory == Memory::OnDevice && backend.device() != nullptr) {
      device_ = backend.device();
      const auto onDevice = device_->allocate(bytes_);
      buffer = {onDevice.get(), true};
      owner = onDevice;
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
    const std::shared_ptr<Task> task = device_->copyQueue().makeCopy(to, from, bytes_);
    task->dependencies = device_->accessOrder().addCopy(to, from, bytes_);
    std::future<Completion> completion = completionOf(*task);
    device_->copyQueue().submit(task);
    expectSuccess(completion.get());
  }

  size_t bytes_;
  std::shared_ptr<DeviceContext> device_;
};

Values inputOf(int rank, size_t length) {
  Values values(length);
  std::iota(values.begin(), values.end(), (rank + 1) * 100'000);
  return values;
}

Values resultOf(CollectiveType collective, int root, const Rank& self, size_t length) {
  const CollectiveShape shape = shapeOf(collective);
  Values result(length * shape.outputBlocks(self.size));
  for (int source = 0; source < self.size; ++source) {
    if (!shape.isSource(source, root)) continue;
    const Values input = inputOf(source, length * shape.inputBlocks(self.size));
    for (size_t index = 0; index < length; ++index) {
      result[(shape.blockPerSource ? source * length : 0) + index] +=
          input[(shape.blockPerDestination ? self.rank * length : 0) + index];
    }
  }
  return result;
}

Call callOf(CollectiveType collective, int root, size_t length, Buffer input, Buffer output) {
  Call call;
  call.collective = collective;
  call.dtype = DType::Int32;
  call.root = root;
  call.bytes = length * 4;
  call.input = input;
  call.output = output;
  return call;
}

void checkCollective(Rank& self, CollectiveType collective, size_t length, Memory memory) {
  const CollectiveShape shape = shapeOf(collective);
  const int root = shape.fromRoot || shape.toRoot ? static_cast<int>(length % self.size) : 0;
  const Array input(self, memory, inputOf(self.rank, length * shape.inputBlocks(self.size)));
  const bool inPlace =
      collective == CollectiveType::Allreduce || collective == CollectiveType::Broadcast;
  const Array output =
      inPlace ? input : Array(self, memory, Values(length * shape.outputBlocks(self.size)));
  const bool takes = shape.isDestination(self.rank, root);
  expectSuccess(
      self.run(callOf(collective, root, length,
                      inPlace || shape.isSource(self.rank, root) ? input.buffer : Buffer{},
                      takes ? output.buffer : Buffer{})));
  if (takes) EXPECT(output.read() == resultOf(collective, root, self, length));
}

// With the chunks that the Makefile sets, these lengths take every path.
void everyCollective(Rank& self) {
  for (const size_t length : {0, 1, 50, 2311}) {
    const auto mixed = static_cast<Memory>(self.rank % 3);
    for (const Memory memory : {Memory::Plain, Memory::Allocated, Memory::OnDevice, mixed}) {
      for (int collective = 0; collective < static_cast<int>(CollectiveType::Barrier);
           ++collective) {
        checkCollective(self, static_cast<CollectiveType>(collective), length, memory);
      }
    }
  }
}

void queuedLists(Rank& self) {
  std::vector<Array> arrays;
  std::vector<std::future<Completion>> completions;
  for (int lists = 0; lists < 4; ++lists) {
    const auto task = self.make<CollectiveTask>();
    task->call.collective = CollectiveType::Allreduce;
    task->call.list.emplace();
    for (const size_t length : {3, 0, 901, 64}) {
      arrays.emplace_back(self, static_cast<Memory>(arrays.size() % 3), inputOf(self.rank, length));
      task->call.append(arrays.back().buffer, DType::Int32, length * 4);
    }
    completions.push_back(self.submit(task));
  }
  for (auto& completion : completions) expectSuccess(completion.get());
  for (const Array& array : arrays) {
    const Values sums = array.read();
    EXPECT(sums == resultOf(CollectiveType::Allreduce, 0, self, sums.size()));
  }
}

void ring(Rank& self) {
  const int previous = (self.rank + self.size - 1) % self.size;
  for (const size_t length : {0, 1, 3001, 77, 3001}) {
    const Array sent(self, static_cast<Memory>(length % 3), inputOf(self.rank, length));
    const Array received(self, static_cast<Memory>(self.rank % 3), Values(length));
    const auto task = self.make<BatchTask>();
    const int next = (self.rank + 1) % self.size;
    task->add({callOf(CollectiveType::Send, next, length, sent.buffer, sent.buffer), {}, {}});
    task->add(
        {callOf(CollectiveType::Recv, previous, length, received.buffer, received.buffer), {}, {}});
    task->close();
    expectSuccess(self.run(task));
    EXPECT(received.read() == inputOf(previous, length));
  }
}

void objects(Rank& self) {
  const auto textOf = [](int rank) { return std::string(rank * 701, 'a' + rank); };
  const auto task = self.make<ObjectTask>();
  task->call.collective = CollectiveType::AllgatherObject;
  task->input = textOf(self.rank);
  expectSuccess(self.run(task));
  for (int rank = 0; rank < self.size; ++rank) EXPECT(task->results.at(rank) == textOf(rank));
}

void split(Rank& self) {
  const auto task = self.make<SplitTask>();
  task->color = self.rank % 2;
  expectSuccess(self.submit(task).get());
  Rank part(std::move(task->child));
  EXPECT(part.rank == self.rank / 2);
  checkCollective(part, CollectiveType::Allreduce, 999, Memory::Allocated);
}

void mismatch(Rank& self) {
  for (const size_t odd : {0, 1, 1001}) {
    const size_t length = self.rank == 1 ? odd : 1000;
    const Array data(self, Memory::Allocated, inputOf(self.rank, length));
    const Call call = callOf(CollectiveType::Allreduce, 0, length, data.buffer, data.buffer);
    EXPECT(blames(self.run(call), ErrorCode::Mismatch, 1));
    EXPECT(data.read() == inputOf(self.rank, length));
  }
}

void healthy(Rank& self) {
  if (self.size > 1) mismatch(self);
  for (const auto part : {everyCollective, queuedLists, ring, objects, split}) part(self);
}

// Reduces until a call fails. Rank 1 does `injectFault` in the middle of one. The array is written
// and freed at once, so any later access by the backend is a finding.
Completion reduceUntilFault(Rank& self, void (*injectFault)(Communicator&)) {
  constexpr size_t kLength = 20'000;
  const auto memory = static_cast<Memory>(self.size % 2);
  for (int calls = 0;; ++calls) {
    const Array data(self, memory, inputOf(self.rank, kLength));
    const auto task = self.make<CollectiveTask>();
    task->call = callOf(CollectiveType::Allreduce, 0, kLength, data.buffer, data.buffer);
    // As in the binding: a library's thread may outlast the call.
    if (self.communicator->backend().threading() != Backend::Threading::Caller) {
      task->keepAlive.push_back(data.owner);
    }
    std::future<Completion> pending = self.submit(task);
    if (self.rank == 1 && calls == 1) {
      std::this_thread::sleep_for(200us);
      injectFault(*self.communicator);
    }
    if (Completion completion = pending.get()) {
      if (task->keepAlive.empty()) data.write(Values(kLength));
      return completion;
    }
    EXPECT(data.read() == resultOf(CollectiveType::Allreduce, 0, self, kLength));
  }
}

void aborted(Rank& self) {
  EXPECT(blames(reduceUntilFault(self, [](Communicator& it) { it.abort(""); }), ErrorCode::Aborted,
                1));
}

void disconnected(Rank& self) {
  const Completion completion =
      reduceUntilFault(self, [](Communicator& it) { it.group().mesh()->disconnect(); });
  EXPECT(self.rank == 1 || blames(completion, ErrorCode::PeerLost, 1));
}

void closed(Rank& self) {
  const Completion completion =
      reduceUntilFault(self, [](Communicator& it) { it.queue().close(); });
  EXPECT(self.rank == 1 || blames(completion, ErrorCode::PeerLost, 1));
}

void late(Rank& self) {
  if (self.rank != 1) return EXPECT(blames(self.run(Call(), 20ms), ErrorCode::Timeout, 1));
  while (!self.communicator->queue().failed()) std::this_thread::sleep_for(1ms);
}

void check(const std::string& backend) {
  const BackendFactory factory = [&](int rank) -> std::unique_ptr<Backend> {
    if (backend == "cpu") return createCpuBackend();
    const CclBackend::Settings settings{
        {rank, "", std::to_string(rank)}, true, backend == "mock-like-bkcl"};
    Vendor& vendor =
        backend == "mock" ? loadMock({}) : loadMock({backend.substr(backend.rfind('-') + 1)});
    return std::make_unique<CclBackend>(vendor, settings);
  };
  for (const int size : {1, 2, 3}) runJob(size, factory, healthy);
  if (backend == "cpu") runJob(5, factory, healthy);
  for (const auto failure : {aborted, disconnected, closed, late}) {
    for (const int size : {2, 3, 4}) runJob(size, factory, failure);
  }
}

}  // namespace
}  // namespace collectives::test

int main(int count, char** arguments) {
  collectives::Variables::replace(
      {{"COLLECTIVES_INTERNAL_KERNELS", "baseline"}, {"COLLECTIVES_INTERNAL_CHUNK_BYTES", "512"}});
  for (int index = 1; index < count; ++index) {
    collectives::test::check(arguments[index]);
    std::printf("%s passed\n", arguments[index]);
  }
}
