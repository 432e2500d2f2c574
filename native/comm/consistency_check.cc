#include "comm/consistency_check.h"

#include <algorithm>

#include "comm/majority.h"
#include "core/signature.h"
#include "transport/wire.h"

namespace collectives {
namespace {

// The check is a dissemination barrier. With this fan-out, a host of eight ranks needs one round,
// and 512 ranks need three.
constexpr int kFanOut = 8;
constexpr size_t kMaxCallsShown = 8;

// What a rank knows of all the ranks that it has heard from so far, directly or not.
struct CheckState {
  Signature signature;  // its own
  bool allSame;
  bool allFlags;

  std::string pack() const { return Writer().put(signature).put(allSame).put(allFlags).take(); }

  void merge(const std::string& packed) {
    Reader reader(packed);
    allSame &= reader.get<Signature>() == signature;
    allSame &= reader.get<bool>();
    allFlags &= reader.get<bool>();
  }
};

// A rank's call in words. Ranks exchange these only after the check has failed.
struct CallDescription {
  bool refused;
  std::string call;
  std::vector<std::string> arrays;  // of a list

  static std::string pack(const Call& call, int ranks) {
    Writer writer;
    writer.put(call.refusal.has_value()).putText(describeCall(call, ranks));
    if (call.list) {
      for (const ListEntry& entry : *call.list)
        writer.putText(describeArray(entry.dtype, entry.bytes));
    }
    return writer.take();
  }

  static CallDescription unpack(const std::string& packed) {
    Reader reader(packed);
    CallDescription description{reader.get<bool>(), reader.getText(), {}};
    while (!reader.atEnd()) description.arrays.push_back(reader.getText());
    return description;
  }
};

// Names the first array in which the list of `call` differs from that of any other.
std::string describeFirstDifference(const CallDescription& call,
                                    const std::vector<CallDescription>& all) {
  for (size_t index = 0; index < call.arrays.size(); ++index) {
    for (const CallDescription& other : all) {
      if (index < other.arrays.size() && other.arrays[index] != call.arrays[index]) {
        return ", whose array " + std::to_string(index) + " is " + call.arrays[index];
      }
    }
  }
  return "";
}

}  // namespace

bool checkConsistency(Group& group, const Call& call, bool flag, Waiter& waiter) {
  const int size = group.size();
  CheckState state{signatureOf(call), true, flag};
  for (int stride = 1; stride < size; stride *= kFanOut) {
    const int reach = std::min(size, stride * kFanOut);
    const Message message{Message::Kind::Allgather, state.pack(), {}};
    for (int distance = stride; distance < reach; distance += stride) {
      group.send((group.rank() + distance) % size, message);
    }
    for (int distance = stride; distance < reach; distance += stride) {
      state.merge(
          group.receive((group.rank() + size - distance) % size, message.kind, waiter).bytes);
    }
  }
  if (!state.allSame) throwMismatch(group, call, waiter);
  return state.allFlags;
}

void throwMismatch(Group& group, const Call& call, Waiter& waiter) {
  const std::vector<std::string> packed =
      group.allgather(CallDescription::pack(call, group.size()), waiter);
  const auto wasRefused = [&](int rank) { return CallDescription::unpack(packed[rank]).refused; };
  const RankComparison comparison = compareRanks(packed, wasRefused);
  std::vector<CallDescription> calls;  // one for each partition
  calls.reserve(comparison.partitions.size());
  for (const std::vector<int>& ranks : comparison.partitions) {
    calls.push_back(CallDescription::unpack(packed[ranks.front()]));
  }

  std::string message = "The ranks made different calls, so nothing was written:";
  for (size_t index = 0; index < std::min(calls.size(), kMaxCallsShown); ++index) {
    message += "\n  " + describeRanks(comparison.partitions[index]) + ": " + calls[index].call +
               describeFirstDifference(calls[index], calls);
  }
  if (calls.size() > kMaxCallsShown) {
    message += "\n  and " + std::to_string(calls.size() - kMaxCallsShown) + " other calls";
  }
  message += "\nEvery rank must make the same calls, in the same order";
  throw Recoverable({ErrorCode::Mismatch, message, comparison.blamed});
}

std::string describeCall(const Call& call, int ranks) {
  const std::string text = describe(signatureOf(call), call.name, ranks);
  return call.refusal ? text + " (" + *call.refusal + ")" : text;
}

}  // namespace collectives
