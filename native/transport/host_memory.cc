#include "transport/host_memory.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <random>

#include "transport/wire.h"

namespace collectives {
namespace {

// The links of a job on several hosts are all TCP, which passes no descriptors. So ranks open the
// file through /proc. A process id may mean another process in another container, so the file must
// show its random name before it is opened.
SharedFile openOffered(const std::string& offer) {
  if (offer.empty()) return nullptr;
  Reader reader(offer);
  const std::string path = reader.getText();
  const std::string name = reader.getText();
  std::array<char, 128> target{};
  if (readlink(path.c_str(), target.data(), target.size() - 1) < 0 ||
      target.data() != "/memfd:" + name + " (deleted)") {
    return nullptr;
  }
  FileDescriptor file(::open(path.c_str(), O_RDWR | O_CLOEXEC));
  return file ? std::make_shared<FileDescriptor>(std::move(file)) : nullptr;
}

std::string createOffer(SharedFile& file, size_t bytes) {
  std::random_device source;
  const std::string name =
      "collectives-" + std::to_string(std::uniform_int_distribution<uint64_t>()(source));
  file = createFile(name);
  commit(*file, 0, bytes);
  const std::string path =
      "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file->get());
  return Writer().putText(path).putText(name).take();
}

// The sockets can do all that this memory does, so a shortage is no error.
void ignoreShortage(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.code != ErrorCode::OutOfMemory) throw;
  }
}

}  // namespace

HostMemory HostMemory::open(Group& group, size_t bytesPerRank, Waiter& waiter) {
  std::vector<int> local;
  for (int rank = 0; rank < group.size(); ++rank) {
    if (group.members()[rank].host == group.members()[group.rank()].host) local.push_back(rank);
  }
  const size_t bytes = bytesPerRank * local.size();

  SharedFile created;
  std::string offer;
  if (local.size() > 1 && local.front() == group.rank())
    ignoreShortage([&] { offer = createOffer(created, bytes); });
  HostMemory memory{nullptr, std::vector<std::byte*>(group.size())};
  if (const SharedFile file = openOffered(group.allgather(offer, waiter)[local.front()]))
    ignoreShortage([&] { memory.mapping = std::make_unique<Mapping>(*file, 0, bytes); });

  const std::vector<std::string> mapped = group.allgather(memory.mapping ? "mapped" : "", waiter);
  for (size_t index = 0; index < local.size() && memory.mapping; ++index) {
    if (!mapped[local[index]].empty())
      memory.regions[local[index]] = memory.mapping->data() + index * bytesPerRank;
  }
  return memory;
}

}  // namespace collectives
