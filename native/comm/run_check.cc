#include "comm/run_check.h"

#include <algorithm>
#include <cstring>

#include "transport/wire.h"

namespace collectives {

RunCheck::Header RunCheck::header(std::string_view state) { return Reader(state).get<Header>(); }

RunCheck::OfferedCall RunCheck::offeredCall(std::string_view state, size_t call) {
  return Reader(state.substr(offsetOf(call))).get<OfferedCall>();
}

void RunCheck::add(const Signature& signature, uint8_t flags, std::string_view data) {
  calls_.push_back({signature, static_cast<uint32_t>(data_.size()), flags});
  data_ += data;
}

std::string RunCheck::takeOffer(uint8_t flags) {
  static_assert(sizeof(Header) + kMaxCalls * (sizeof(OfferedCall) + kMaxDataBytes) <=
                Dissemination::kMaxBytes);
  const auto count = static_cast<uint8_t>(calls_.size());
  std::string state = Writer().put(Header{count, count, count, flags}).take();
  state.append(reinterpret_cast<const char*>(calls_.data()), count * sizeof(OfferedCall));
  state += data_;
  calls_.clear();
  data_.clear();
  return state;
}

void RunCheck::start(uint8_t flags) { rounds_.start(takeOffer(flags)); }

void RunCheck::pass() { rounds_.startAndLeave(takeOffer(0)); }

bool RunCheck::poll() {
  return rounds_.poll([this](std::string& state, int from, std::string_view theirs) {
    merge(state, from, theirs);
  });
}

void RunCheck::merge(std::string& state, int from, std::string_view theirs) {
  Header merged = header(state);
  const Header other = header(theirs);
  const size_t comparable = std::min(merged.agreed, other.agreed);
  for (merged.agreed = 0; merged.agreed < comparable; ++merged.agreed) {
    OfferedCall ours = offeredCall(state, merged.agreed);
    const OfferedCall same = offeredCall(theirs, merged.agreed);
    if (!(ours.signature == same.signature)) break;
    ours.flags &= same.flags;
    std::memcpy(&state[offsetOf(merged.agreed)], &ours, sizeof ours);
  }
  merged.reached = std::min(merged.reached, other.reached);
  merged.flags &= other.flags;
  std::memcpy(state.data(), &merged, sizeof merged);
  if (carriesData() && theirs.size() > offsetOf(other.calls)) offers_[from] = theirs;
}

const std::byte* RunCheck::dataOf(size_t call, int rank) const {
  const std::string& state = rank == rank_ ? rounds_.state() : offers_[rank];
  return reinterpret_cast<const std::byte*>(state.data()) + offsetOf(header(state).calls) +
         offeredCall(state, call).dataOffset;
}

}  // namespace collectives
