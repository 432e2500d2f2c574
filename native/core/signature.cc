#include "core/signature.h"

#include <vector>

namespace collectives {
namespace {

uint64_t mix(uint64_t digest, uint64_t value) {
  digest = (digest ^ value) * 0x9e3779b97f4a7c15U;
  return digest ^ (digest >> 29U);
}

uint64_t mix(uint64_t digest, const std::string& text) {
  digest = mix(digest, text.size());
  for (const char character : text) digest = mix(digest, static_cast<uint8_t>(character));
  return digest;
}

}  // namespace

uint64_t digestOf(const Call& call) {
  uint64_t digest = mix(call.record ? call.record->digest : 1, call.name);
  if (call.list) {
    for (const ListEntry& entry : *call.list) {
      digest = mix(digest, entry.bytes * kDTypeCount + static_cast<size_t>(entry.dtype));
      if (entry.tiedTo) digest = mix(digest, ~uint64_t{*entry.tiedTo});
    }
  }
  if (call.pieces) {
    for (const size_t bytes : call.pieces->agreed) digest = mix(digest, bytes);
  }
  return digest;
}

uint64_t digestOf(const RecordLayout& layout) {
  uint64_t digest = 1;
  for (size_t index = 0; index < layout.paths.size(); ++index)
    digest = mix(mix(digest, layout.paths[index]), layout.kinds[index]);
  return digest;
}

size_t dataBytesOfSeveral(const Call& call) {
  if (call.pieces) {
    const bool fillsData = call.issuedAs.value_or(call.collective) == CollectiveType::Scatter;
    return extentOf(fillsData ? call.pieces->received : call.pieces->sent);
  }
  size_t bytes = 0;
  for (const ListEntry& entry : call.list.value()) bytes += entry.bytes;
  return bytes;
}

std::string describeArray(DType dtype, size_t bytes) {
  return std::string(nameOf(dtype)) + "[" + std::to_string(countOf(dtype, bytes)) + "]";
}

std::string describe(const Signature& signature, const std::string& name, int ranks) {
  const CollectiveType collective = signature.collective;
  if (signature.form == Signature::Form::Refused)
    return std::string("a refused ") + methodOf(collective);

  const CollectiveShape shape = shapeOf(collective);

  std::vector<std::string> arguments;
  if (signature.form == Signature::Form::List) {
    arguments.push_back("a list of " + std::to_string(signature.size));
  } else if (signature.form == Signature::Form::Record) {
    arguments.emplace_back("a record");
  } else if (collective == CollectiveType::Alltoallv) {
    arguments.emplace_back(nameOf(signature.dtype));
  } else if (signature.form == Signature::Form::Uneven) {
    arguments.push_back(std::string("uneven pieces of ") + nameOf(signature.dtype));
  } else if (infoOf(collective).arrays != ArrayUse::None) {
    arguments.push_back(describeArray(signature.dtype, signature.size * shape.dataBlocks(ranks)));
  }
  if (reduces(collective)) arguments.push_back(std::string("op ") + nameOf(signature.op));
  const std::string root = std::to_string(signature.root);
  if (shape.fromRoot || shape.toRoot) arguments.push_back("root " + root);
  const bool isMessage = collective >= CollectiveType::SendObject;
  const bool sends = collective == CollectiveType::Send || collective == CollectiveType::SendObject;
  if (isP2p(collective) || (isMessage && signature.root >= 0))
    arguments.push_back((sends ? "to " : "from ") + root);
  if (collective == CollectiveType::ExclusiveScan) arguments.emplace_back("exclusive");
  if (!name.empty()) arguments.push_back((isMessage ? "tag \"" : "name \"") + name + "\"");

  std::string text;
  for (const std::string& argument : arguments) text += (text.empty() ? "" : ", ") + argument;
  return methodOf(collective) + ("(" + text + ")");
}

}  // namespace collectives
