// The collectives on a list of arrays, or on the arrays of a record. They return as those of
// calls.cc do.
#include <algorithm>
#include <utility>

#include "binding/exports.h"
#include "binding/handle.h"
#include "core/signature.h"

namespace collectives::binding {
namespace {

using LayoutHandle = std::shared_ptr<const RecordLayout>;

// (paths, kinds)
Napi::Value createLayout(const Arguments& arguments) {
  auto layout = std::make_shared<RecordLayout>();
  layout->paths = vectorOf(arguments[0], textOf);
  layout->kinds = vectorOf(arguments[1], textOf);
  layout->digest = digestOf(*layout);
  return wrap(arguments.Env(), std::make_unique<LayoutHandle>(std::move(layout)));
}

Error overlapOf(const Call& call, size_t first, size_t second) {
  const std::string arrays =
      call.record
          ? call.record->paths[first] + " and " + call.record->paths[second] + " of the record"
          : std::to_string(first) + " and " + std::to_string(second) + " of the list";
  return {ErrorCode::InvalidArgument,
          "Arrays " + arrays + " overlap. Pass arrays that share no memory"};
}

// Returns, for each array, the first that is the same as it. Only a record may have one twice.
std::vector<uint32_t> findTies(const Call& call, const std::vector<Operand>& arrays,
                               const DType* dtypes) {
  std::vector<uint32_t> firsts(arrays.size());
  std::vector<std::pair<uintptr_t, uint32_t>> starts;
  starts.reserve(arrays.size());
  for (uint32_t index = 0; index < arrays.size(); ++index) {
    const Operand& array = arrays[index];
    firsts[index] = index;
    if (array.bytes > 0) starts.emplace_back(array.buffer.interval(array.bytes).begin, index);
  }
  if (!std::is_sorted(starts.begin(), starts.end())) std::sort(starts.begin(), starts.end());
  for (size_t next = 1; next < starts.size(); ++next) {
    const uint32_t a = starts[next - 1].second;
    const uint32_t b = starts[next].second;
    if (!arrays[a].overlaps(arrays[b])) continue;
    const bool isSame = arrays[a].buffer == arrays[b].buffer &&
                        arrays[a].bytes == arrays[b].bytes && dtypes[a] == dtypes[b];
    if (!call.record || !isSame) throw overlapOf(call, std::min(a, b), std::max(a, b));
    firsts[b] = firsts[a];
  }
  return firsts;
}

// (handle, packed, dtypes, name, layout, ...arrays). Arguments are read far faster than an Array's
// elements, but their number is limited, so the arrays of a long list come in one Array.
Napi::Value callList(const Arguments& arguments) {
  constexpr size_t kFirstArray = 5;
  const Napi::Env env = arguments.Env();
  auto& handle = unwrap<Handle>(arguments[0]);
  const PackedArgs args(unsignedOf(arguments[1]));
  const auto codes = arguments[2].As<Napi::Uint8Array>();
  const DType* dtypes = reinterpret_cast<const DType*>(codes.Data());
  const size_t count = codes.ElementLength();
  const bool spread = arguments.Length() == kFirstArray + count;
  std::vector<Operand> arrays;
  arrays.reserve(count);
  for (uint32_t index = 0; index < count; ++index) {
    arrays.emplace_back(env,
                        spread ? arguments[kFirstArray + index]
                               : arguments[kFirstArray].As<Napi::Array>().Get(index),
                        dtypes[index]);
  }

  auto task = std::make_shared<CollectiveTask>(*handle.communicator);
  Call& call = task->call;
  args.fill(call);
  call.name = textOf(arguments[3]);
  if (!arguments[4].IsUndefined()) call.record = unwrap<LayoutHandle>(arguments[4]);
  const std::vector<uint32_t> firsts = findTies(call, arrays, dtypes);
  call.list.emplace().reserve(count);
  for (uint32_t index = 0; index < count; ++index) {
    const bool isTied = firsts[index] != index;
    call.append(arrays[index].buffer, dtypes[index], isTied ? 0 : arrays[index].bytes);
    if (isTied) call.list->back().tiedTo = firsts[index];
  }

  if (handle.tryOnCaller(*task, args, call.bytes)) {
    return handle.mayReturnAtOnce(args) ? Napi::Value() : Handle::completeLater(env, task);
  }
  const bool hasDevice = handle.device() != nullptr;
  const int rank = handle.communicator->group().rank();
  std::vector<Access> accesses;
  for (const Operand& array : arrays) pin(env, task->keepAlive, array);
  for (const ListEntry& entry : *call.list) {
    if (hasDevice)
      accesses.push_back({entry.buffer, entry.bytes, call.reads(rank), call.writes(rank)});
  }
  handle.order(*task, std::move(accesses));
  return handle.submit(env, std::move(task));
}

}  // namespace

void defineLists(Napi::Object exports) {
  define<createLayout>(exports, "createLayout");
  define<callList>(exports, "callList");
}

}  // namespace collectives::binding
