#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/signature.h"
#include "transport/dissemination.h"

namespace collectives {

// The consistency check of every backend but cpu. One round covers a run of queued calls: each rank
// offers those that it has, and all learn how many every rank has reached, and how many of those
// are the same everywhere.
//
// Flags ride along, for the round and for each call. Ranks get the bitwise and of them.
class RunCheck {
 public:
  static constexpr size_t kMaxCalls = 64;
  static constexpr size_t kMaxDataBytes = 64;  // of one call on one rank

  RunCheck(const Group& group, Dissemination& rounds)
      : rounds_(rounds), rank_(group.rank()), offers_(rounds.isDirect() ? group.size() : 0) {}

  // Whether calls may bring data. In a larger group every rank would have to forward it.
  bool carriesData() const { return rounds_.isDirect(); }

  // Adds a call to the next round's offer.
  void add(const Signature& signature, uint8_t flags, std::string_view data);
  size_t offered() const { return calls_.size(); }

  void start(uint8_t flags);
  // Offers nothing, so that the round covers no call. This rank need not poll it.
  void pass();
  // Returns whether the round has ended. Its result is then valid until the next one starts.
  bool poll();

  size_t reached() const { return header(rounds_.state()).reached; }
  size_t agreed() const { return header(rounds_.state()).agreed; }
  uint8_t flags() const { return header(rounds_.state()).flags; }
  uint8_t flagsOf(size_t call) const { return offeredCall(rounds_.state(), call).flags; }
  const std::byte* dataOf(size_t call, int rank) const;

 private:
  // A state is a Header, the sender's own calls, and then their data.
  struct Header {
    uint8_t calls;
    uint8_t reached;
    uint8_t agreed;
    uint8_t flags;
  };
  struct OfferedCall {
    Signature signature;
    uint32_t dataOffset;
    uint32_t flags;
  };

  static Header header(std::string_view state);
  static size_t offsetOf(size_t call) { return sizeof(Header) + call * sizeof(OfferedCall); }
  static OfferedCall offeredCall(std::string_view state, size_t call);
  std::string takeOffer(uint8_t flags);
  void merge(std::string& state, int from, std::string_view theirs);

  Dissemination& rounds_;
  const int rank_;
  std::vector<OfferedCall> calls_;
  std::string data_;
  std::vector<std::string> offers_;  // the peers' states, if they have data
};

}  // namespace collectives
