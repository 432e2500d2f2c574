#include "comm/consistency_check.h"

#include <algorithm>

#include "comm/majority.h"
#include "core/signature.h"
#include "transport/wire.h"

namespace collectives {
namespace {

constexpr size_t kMaxCallsShown = 8;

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
