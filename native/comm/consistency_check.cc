#include "comm/consistency_check.h"

#include <algorithm>

#include "core/signature.h"
#include "runtime/task.h"
#include "transport/wire.h"

namespace collectives {
namespace {

// A host of eight ranks agrees in one round, and 512 ranks in three.
constexpr int kFanOut = 8;
constexpr size_t kMostPartiesShown = 8;

struct Opinion {
  Signature signature;
  bool unanimous;  // among the ranks heard of so far
  bool wished;

  std::string pack() const { return Writer().put(signature).put(unanimous).put(wished).take(); }

  void merge(const std::string& packed) {
    Reader reader(packed);
    unanimous &= reader.get<Signature>() == signature;
    unanimous &= reader.get<bool>();
    wished &= reader.get<bool>();
  }
};

// Ranks that made the same call.
struct Party {
  std::string testimony;
  std::vector<int> ranks;
  bool refused = false;
  std::string call;
  std::vector<std::string> arrays;  // of a list
};

std::string testify(const Call& call, int ranks) {
  Writer writer;
  writer.put(call.refusal.has_value()).putText(describeCall(call, ranks));
  if (call.list) {
    for (const ListEntry& entry : *call.list)
      writer.putText(describeArray(entry.dtype, entry.bytes));
  }
  return writer.take();
}

// In the order of their lowest ranks.
std::vector<Party> partiesOf(const std::vector<std::string>& testimonies) {
  std::vector<Party> parties;
  for (int rank = 0; rank < static_cast<int>(testimonies.size()); ++rank) {
    const auto isSame = [&](const Party& party) { return party.testimony == testimonies[rank]; };
    auto party = std::find_if(parties.begin(), parties.end(), isSame);
    if (party == parties.end()) {
      Reader reader(testimonies[rank]);
      party =
          parties.insert(party, {testimonies[rank], {}, reader.get<bool>(), reader.getText(), {}});
      while (!reader.atEnd()) party->arrays.push_back(reader.getText());
    }
    party->ranks.push_back(rank);
  }
  return parties;
}

// Names the first array in which `party`'s list differs from any other's.
std::string pointOutArray(const Party& party, const std::vector<Party>& parties) {
  for (size_t index = 0; index < party.arrays.size(); ++index) {
    for (const Party& other : parties) {
      if (index < other.arrays.size() && other.arrays[index] != party.arrays[index]) {
        return ", whose array " + std::to_string(index) + " is " + party.arrays[index];
      }
    }
  }
  return "";
}

std::vector<int> dissenters(const std::vector<Party>& parties) {
  const Party* largest = nullptr;
  for (const Party& party : parties) {
    if (!party.refused && (!largest || party.ranks.size() > largest->ranks.size()))
      largest = &party;
  }
  std::vector<int> ranks;
  for (const Party& party : parties) {
    if (&party != largest) ranks.insert(ranks.end(), party.ranks.begin(), party.ranks.end());
  }
  std::sort(ranks.begin(), ranks.end());
  return ranks;
}

}  // namespace

bool agree(Group& group, const Call& call, bool wish, Waiter& waiter) {
  const int size = group.size();
  Opinion opinion{signatureOf(call), true, wish};
  for (int stride = 1; stride < size; stride *= kFanOut) {
    const int reach = std::min(size, stride * kFanOut);
    const Message message{Message::Kind::Allgather, opinion.pack(), {}};
    for (int distance = stride; distance < reach; distance += stride) {
      group.send((group.rank() + distance) % size, message);
    }
    for (int distance = stride; distance < reach; distance += stride) {
      opinion.merge(
          group.receive((group.rank() + size - distance) % size, message.kind, waiter).bytes);
    }
  }
  if (!opinion.unanimous) throwMismatch(group, call, waiter);
  return opinion.wished;
}

void throwMismatch(Group& group, const Call& call, Waiter& waiter) {
  const std::vector<Party> parties =
      partiesOf(group.allgather(testify(call, group.size()), waiter));
  std::string message = "The ranks made different calls, so nothing was written:";
  for (size_t index = 0; index < std::min(parties.size(), kMostPartiesShown); ++index) {
    const Party& party = parties[index];
    message +=
        "\n  " + describeRanks(party.ranks) + ": " + party.call + pointOutArray(party, parties);
  }
  if (parties.size() > kMostPartiesShown) {
    message += "\n  and " + std::to_string(parties.size() - kMostPartiesShown) + " other calls";
  }
  message += "\nEvery rank must make the same calls, in the same order";
  throw Recoverable({ErrorCode::Mismatch, message, dissenters(parties)});
}

std::string describeCall(const Call& call, int ranks) {
  const std::string text = describe(signatureOf(call), call.name, ranks);
  return call.refusal ? text + " (" + *call.refusal + ")" : text;
}

}  // namespace collectives
