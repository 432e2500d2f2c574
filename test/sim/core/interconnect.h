// The links between the cards of one communicator: memory that all its ranks map. It needs no
// network and leaves no file. Like real links, it says nothing when a peer dies.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

namespace standin {

using Deadline = std::optional<std::chrono::steady_clock::time_point>;

// The contents of a unique id. Its maker must live until every rank has joined.
struct Ticket {
  uint64_t nonce;
  int32_t process;
  int32_t descriptor;

  static Ticket issue();
};

// What a rank claims to be doing. Ranks that meet must claim the same.
struct Claim {
  uint64_t count;
  uint64_t details;

  bool operator==(const Claim& other) const {
    return count == other.count && details == other.details;
  }
};

class Fabric : public std::enable_shared_from_this<Fabric> {
 public:
  static constexpr size_t kBoardBytes = 2 << 20;
  static constexpr size_t kWireBytes = 512 << 10;

  struct Seat {
    std::atomic<uint32_t> bell;
    std::atomic<uint32_t> sleepers;
    std::atomic<uint32_t> taken;
    int size;
    int card;
    uint64_t host;
    Claim claims[2];  // alternating, like the boards
  };

  // From one rank to another. It carries one piece at a time.
  struct Wire {
    std::atomic<uint32_t> opened;
    std::atomic<uint32_t> full;
    Claim claim;
    std::byte piece[kWireBytes];
  };

  // Blocks until every rank has joined. Null if the deadline passes or the ticket's maker has gone.
  static std::shared_ptr<Fabric> join(const Ticket& ticket, int rank, int size, int card,
                                      Deadline deadline);

  Fabric(std::byte* memory, int rank, int size) : rank(rank), size(size), memory_(memory) {}
  ~Fabric();

  Seat& seat(int owner) const;
  Wire& wire(int from, int to) const;

  // Ranks take steps together: each fills its board and arrives, and once all have arrived, reads
  // the others' boards. Two boards alternate, so nobody overwrites one that is being read.
  std::byte* board(int owner) const;
  Claim& claim(int owner) const { return seat(owner).claims[step_ % 2]; }
  void arrive();
  bool allArrived() const;
  void endStep() { ++step_; }

  void ring(int owner) const;
  uint32_t rings() const { return seat(rank).bell; }
  // Sleeps until this rank's bell has rung more than `rings` times. False at the deadline.
  bool sleep(uint32_t rings, Deadline deadline);
  bool sleepUntil(const std::function<bool()>& condition, Deadline deadline);

  const int rank;
  const int size;
  bool aborted = false;
  const void* user = nullptr;  // the collective that is part-way through its steps

 private:
  std::atomic<uint64_t>& arrivals() const;

  std::byte* const memory_;
  uint64_t step_ = 0;
};

}  // namespace standin
