#include "comm/consistency_check.h"

#include <algorithm>
#include <map>
#include <utility>

#include "comm/majority.h"
#include "core/signature.h"
#include "transport/wire.h"

namespace collectives {
namespace {

constexpr size_t kMaxCallsShown = 8;

// A rank's call in words. Ranks exchange these only after the check has failed.
struct CallDescription {
  bool refused;
  bool isRecord;
  std::string call;
  // Names and describes each array of a list, each value of a record, or each count.
  std::vector<std::pair<std::string, std::string>> parts;

  static std::string pack(const Call& call, int ranks) {
    Writer writer;
    writer.put(call.refusal.has_value()).put(call.record != nullptr);
    writer.putText(describeCall(call, ranks));
    const auto arrayAt = [&](size_t index) {
      const ListEntry& entry = (*call.list)[index];
      return entry.tiedTo ? "the same array as " + call.record->paths[*entry.tiedTo]
                          : describeArray(entry.dtype, entry.bytes);
    };
    if (call.record) {
      for (size_t index = 0; index < call.record->paths.size(); ++index) {
        const std::string& kind = call.record->kinds[index];
        writer.putText(call.record->paths[index]).putText(kind.empty() ? arrayAt(index) : kind);
      }
    } else if (call.list) {
      for (size_t index = 0; index < call.list->size(); ++index)
        writer.putText("array " + std::to_string(index)).putText(arrayAt(index));
    } else if (call.pieces) {
      for (size_t rank = 0; rank < call.pieces->agreed.size(); ++rank) {
        writer.putText("counts[" + std::to_string(rank) + "]");
        writer.putText(std::to_string(countOf(call.dtype, call.pieces->agreed[rank])));
      }
    }
    return writer.take();
  }

  static CallDescription unpack(const std::string& packed) {
    Reader reader(packed);
    CallDescription description{reader.get<bool>(), reader.get<bool>(), reader.getText(), {}};
    while (!reader.atEnd()) description.parts.push_back({reader.getText(), reader.getText()});
    return description;
  }
};

// Names the first part in which `call` differs from `other`.
std::string describeDifference(const CallDescription& call, const CallDescription& other) {
  std::map<std::string, std::string> theirs(other.parts.begin(), other.parts.end());
  const bool areRecords = call.isRecord && other.isRecord;
  for (const auto& [name, ours] : call.parts) {
    const auto found = theirs.find(name);
    const bool differs = found == theirs.end() ? areRecords : found->second != ours;
    if (differs) return std::string(", whose ").append(name).append(" is ").append(ours);
    if (found != theirs.end()) theirs.erase(found);
  }
  return areRecords && !theirs.empty() ? ", which has no " + theirs.begin()->first : "";
}

std::string describeFirstDifference(const CallDescription& call,
                                    const std::vector<CallDescription>& all) {
  for (const CallDescription& other : all) {
    if (std::string text = describeDifference(call, other); !text.empty()) return text;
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
