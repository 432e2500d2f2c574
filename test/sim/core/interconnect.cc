#include "core/fabric.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <string>

#include "core/process.h"

namespace standin {
namespace {

// The memory holds a counter, the seats, the boards and the wires. Only touched pages are backed.
constexpr size_t kMostRanks = 256;
constexpr size_t kSeatsAt = 64;
constexpr size_t kBoardsAt = 64 << 10;
constexpr size_t wiresAt(size_t size) { return kBoardsAt + 2 * size * Fabric::kBoardBytes; }
constexpr size_t bytesFor(size_t size) {
  return wiresAt(size) + size * size * sizeof(Fabric::Wire);
}
static_assert(kSeatsAt + kMostRanks * sizeof(Fabric::Seat) <= kBoardsAt);

std::string memoryName(const Ticket& ticket) { return "stand-in-" + std::to_string(ticket.nonce); }

std::byte* mapMemory(const Ticket& ticket, int size) {
  const std::string path =
      "/proc/" + std::to_string(ticket.process) + "/fd/" + std::to_string(ticket.descriptor);
  // The descriptor of a stale id may by now be anything.
  char target[128] = {};
  if (readlink(path.c_str(), target, sizeof target - 1) < 0 ||
      std::string(target).find(memoryName(ticket)) == std::string::npos) {
    return nullptr;
  }
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) return nullptr;
  void* memory = mmap(nullptr, bytesFor(size), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  return memory == MAP_FAILED ? nullptr : static_cast<std::byte*>(memory);
}

}  // namespace

Ticket Ticket::issue() {
  Ticket ticket{0, getpid(), -1};
  require(getrandom(&ticket.nonce, sizeof ticket.nonce, 0) > 0, "no random bytes");
  ticket.descriptor = memfd_create(memoryName(ticket).c_str(), MFD_CLOEXEC);
  require(ticket.descriptor >= 0 && ftruncate(ticket.descriptor, bytesFor(kMostRanks)) == 0,
          "no descriptor is left for an id");
  return ticket;
}

std::shared_ptr<Fabric> Fabric::join(const Ticket& ticket, int rank, int size, int card,
                                     Deadline deadline) {
  require(size >= 1 && size_t(size) <= kMostRanks, "the rank count is out of range");
  require(rank >= 0 && rank < size, "the rank is out of range");
  std::byte* memory = mapMemory(ticket, size);
  if (!memory) return nullptr;
  auto fabric = std::make_shared<Fabric>(memory, rank, size);
  Seat& own = fabric->seat(rank);
  require(own.taken.exchange(1) == 0, "the rank has already joined with this id");
  own.size = size;
  own.card = card;
  own.host = std::hash<std::string>()(setting("HOST"));
  ++issued().collectives;
  fabric->arrive();
  const bool complete = fabric->sleepUntil([&] { return fabric->allArrived(); }, deadline);
  if (ticket.process == getpid()) close(ticket.descriptor);
  if (!complete) return nullptr;
  fabric->endStep();
  for (int peer = 0; peer < size; ++peer) {
    const Seat& other = fabric->seat(peer);
    require(other.size == size, "the ranks gave different rank counts");
    require(peer == rank || other.host != own.host || other.card != card, "two ranks share a card");
  }
  return fabric;
}

Fabric::~Fabric() { munmap(memory_, bytesFor(size)); }

std::atomic<uint64_t>& Fabric::arrivals() const {
  return *reinterpret_cast<std::atomic<uint64_t>*>(memory_);
}

Fabric::Seat& Fabric::seat(int owner) const {
  return reinterpret_cast<Seat*>(memory_ + kSeatsAt)[owner];
}

Fabric::Wire& Fabric::wire(int from, int to) const {
  return reinterpret_cast<Wire*>(memory_ + wiresAt(size))[from * size + to];
}

std::byte* Fabric::board(int owner) const {
  return memory_ + kBoardsAt + (step_ % 2 * size + owner) * kBoardBytes;
}

void Fabric::arrive() {
  if (++arrivals() % size != 0) return;
  for (int owner = 0; owner < size; ++owner) ring(owner);
}

bool Fabric::allArrived() const { return arrivals() >= (step_ + 1) * size; }

void Fabric::ring(int owner) const {
  Seat& target = seat(owner);
  ++target.bell;
  if (target.sleepers > 0) syscall(SYS_futex, &target.bell, FUTEX_WAKE, INT_MAX);
}

bool Fabric::sleep(uint32_t rings, Deadline deadline) {
  timespec left{};
  if (deadline) {
    const std::chrono::nanoseconds span = *deadline - std::chrono::steady_clock::now();
    if (span.count() <= 0) return false;
    left = {span.count() / 1'000'000'000, span.count() % 1'000'000'000};
  }
  const auto keepMapped = shared_from_this();
  Seat& own = seat(rank);
  ++own.sleepers;
  sleepUnlocked(
      [&] { syscall(SYS_futex, &own.bell, FUTEX_WAIT, rings, deadline ? &left : nullptr); });
  --own.sleepers;
  return true;
}

bool Fabric::sleepUntil(const std::function<bool()>& condition, Deadline deadline) {
  for (;;) {
    const uint32_t before = rings();
    if (condition()) return true;
    if (!sleep(before, deadline)) return false;
  }
}

}  // namespace standin
