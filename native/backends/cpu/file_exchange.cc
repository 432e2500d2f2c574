#include "backends/cpu/file_exchange.h"

#include "core/error.h"

namespace collectives::cpu {
namespace {

// The user's other jobs may be filling the limit for a moment, so a lost descriptor is sent again.
constexpr int kAttempts = 25;
constexpr Duration kRetryInterval = 20ms;

constexpr int kNobody = -1;

// Sends `file` to one rank while it receives a file from another. Either may be kNobody.
SharedFile sendAndReceive(Group& group, const SharedFile& file, int to, int from, Waiter& waiter) {
  SharedFile received;
  for (int attempt = 1; to != kNobody || from != kNobody; ++attempt) {
    if (attempt > 1) waiter.sleep(kRetryInterval);
    if (to != kNobody) group.send(to, {Message::Kind::File, "", file});
    if (from != kNobody) {
      received = group.receive(from, Message::Kind::File, waiter).file;
      if (!received && attempt >= kAttempts) {
        throw Error(ErrorCode::OutOfMemory,
                    "The shared memory of " + describeRanks({from}) +
                        " did not arrive. Raise the limit on open files (ulimit -n)");
      }
      group.send(from, {Message::Kind::FileReceipt, received ? "arrived" : "", {}});
      if (received) from = kNobody;
    }
    if (to != kNobody && !group.receive(to, Message::Kind::FileReceipt, waiter).bytes.empty())
      to = kNobody;
  }
  return received;
}

}  // namespace

SharedFile broadcastFile(Group& group, const SharedFile& file, Waiter& waiter) {
  if (group.rank() != 0) return sendAndReceive(group, nullptr, kNobody, 0, waiter);
  for (const int peer : group.peers()) sendAndReceive(group, file, peer, kNobody, waiter);
  return file;
}

std::vector<SharedFile> allgatherFiles(Group& group, const SharedFile& file, Waiter& waiter) {
  const int size = group.size();
  std::vector<SharedFile> files(size);
  for (int distance = 1; distance < size; ++distance) {
    const int from = (group.rank() + size - distance) % size;
    files[from] =
        intern(sendAndReceive(group, file, (group.rank() + distance) % size, from, waiter));
  }
  return files;
}

}  // namespace collectives::cpu
