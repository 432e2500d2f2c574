#include "backends/ccl/planner.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/signature.h"
#include "util/env_param.h"
#include "util/sizes.h"

namespace collectives {
namespace {

// A P800 has been measured to copy within its memory at 10 GB/s. So packing and unpacking an array
// of this size takes 50 µs, which is more than a collective of its own adds.
constexpr size_t kLargeBytes = 256 * kKiB;
constexpr size_t kWarnFromBytes = 16 * kMiB;

bool has(uint8_t placement, uint8_t flag) { return (placement & flag) != 0; }

// Returns whether `test` holds for any of the call's arrays.
template <typename Test>
bool anyArray(const Call& call, Test test) {
  if (!call.list) return test(call.input) || test(call.output);
  return std::any_of(call.list->begin(), call.list->end(),
                     [&](const ListEntry& entry) { return test(entry.buffer); });
}

bool touchesCard(const Call& call) {
  return anyArray(call, [](Buffer array) { return array.onDevice; });
}

std::shared_ptr<Call> partOf(const Call& list, DType dtype) {
  auto part = std::make_shared<Call>();
  part->collective = list.collective;
  part->op = list.op;
  part->root = list.root;
  part->dtype = dtype;
  return part;
}

}  // namespace

Planner::Planner(Fallbacks& fallbacks, Staging& staging, SelfCheck& selfCheck, bool reproducible)
    : fallbacks_(fallbacks),
      staging_(staging),
      selfCheck_(selfCheck),
      reproducible_(reproducible),
      largeBytes_(chunkParam(kLargeBytes)) {}

size_t Planner::unitOf(CollectiveType collective, DType dtype) const {
  return sizeOf(reduces(collective) ? dtype : fallbacks_.traits().word);
}

// Returns the broadcasts or the reduces that an uneven call becomes, if it is not taken whole.
std::vector<std::shared_ptr<Call>> Planner::partsOf(const Call& uneven) const {
  std::vector<std::shared_ptr<Call>> parts;
  const bool scatters = reduces(uneven.collective);
  if (!scatters && uneven.issuedAs != CollectiveType::Allgather) return parts;
  for (int root = 0; root < fallbacks_.size(); ++root) {
    const Range piece = scatters ? uneven.sentTo(root) : uneven.receivedFrom(root);
    if (piece.length == 0) continue;
    const bool isOwn = root == fallbacks_.rank();
    Call& part = *parts.emplace_back(partOf(uneven, uneven.dtype));
    part.root = root;
    part.bytes = piece.length;
    if (scatters) {
      part.input = uneven.input + piece.offset;
      part.output = isOwn ? uneven.output : Buffer{};
    } else {
      part.input = part.output = isOwn ? uneven.input : uneven.output + piece.offset;
    }
  }
  return parts;
}

bool Planner::isWhole(const Call& call) const {
  const Traits& traits = fallbacks_.traits();
  if (!call.pieces || !traits.hasUneven) return false;
  const size_t unit = unitOf(call.collective, call.dtype);
  const auto fits = [&](Buffer array, size_t bytes) {
    return bytes == 0 ||
           (bytes / unit <= traits.maxCount && staging_.isAccessible(array, bytes, unit));
  };
  const size_t sent = extentOf(call.pieces->sent);
  const size_t received = extentOf(call.pieces->received);
  const bool overlap = call.input.interval(sent).overlaps(call.output.interval(received));
  return fits(call.input, sent) && fits(call.output, received) &&
         (!overlap || (call.issuedAs == CollectiveType::Allgather && traits.gathersInPlace));
}

bool Planner::isDirect(const Call& call) const {
  if (call.list) {
    return std::all_of(call.list->begin(), call.list->end(), [&](const ListEntry& entry) {
      return !isLarge(entry) ||
             staging_.isAccessible(entry.buffer, entry.bytes, unitOf(call.collective, entry.dtype));
    });
  }
  if (call.pieces) {
    const std::vector<std::shared_ptr<Call>> parts = partsOf(call);
    return std::all_of(parts.begin(), parts.end(), [&](auto& part) { return isDirect(*part); });
  }
  const Traits& traits = fallbacks_.traits();
  const CollectiveShape shape = shapeOf(call.collective);
  const size_t unit = unitOf(call.collective, call.dtype);
  if (shape.blockPerDestination || shape.blockPerSource) {
    const bool takesInPlace =
        (call.collective == CollectiveType::Allgather && traits.gathersInPlace) ||
        (call.collective == CollectiveType::ReduceScatter && traits.scattersInPlace);
    if (call.hasOwnPieceInPlace(fallbacks_.rank()) && !takesInPlace) return false;
    if (call.bytes / unit > traits.maxCount) return false;
  }
  return (!shape.isSource(fallbacks_.rank(), call.root) ||
          staging_.isAccessible(call.input, call.bytes, unit)) &&
         (!shape.isDestination(fallbacks_.rank(), call.root) ||
          staging_.isAccessible(call.output, call.bytes, unit));
}

uint8_t Planner::placementOf(const Call& call) const {
  return (isDirect(call) ? Placement::kDirect : 0U) | (isWhole(call) ? Placement::kWhole : 0U) |
         (touchesCard(call) ? 0U : Placement::kOnHost) |
         (staging_.hasRoom(call.collective, call.bytes) ? Placement::kHasRoom : 0U);
}

size_t Planner::stagedBytes(const Call& call, uint8_t own) const {
  if (!has(own, Placement::kDirect)) return call.bytes;
  if (!call.list) return 0;
  size_t bytes = 0;
  for (const ListEntry& entry : *call.list)
    bytes += isLarge(entry) ? 0 : roundUp(entry.bytes, sizeof(uint64_t));
  return bytes;
}

bool Planner::needsAgreement(const Call& call) const {
  const bool mayDivide = reduces(call.collective) && call.op == ReduceOp::Avg &&
                         fallbacks_.traits().hasDevices && !reproducible_;
  const auto isLargeEntry = [&](const ListEntry& entry) { return isLarge(entry); };
  return mayDivide || call.pieces || !staging_.fitsOneChunk(call) ||
         (call.list && std::any_of(call.list->begin(), call.list->end(), isLargeEntry));
}

Plan Planner::plan(std::shared_ptr<const Call> call, uint8_t all, Waiter& waiter) {
  Plan plan;
  if (call->pieces) {
    planUneven(plan, *call, all);
  } else {
    call->list ? planList(plan, *call, all) : planArray(plan, std::move(call), all);
  }
  plan.lacksRoom &= !has(all, Placement::kHasRoom);
  if (plan.untested || plan.lacksRoom) return plan;
  for (const Work& work : plan.work) warnIfSlow(work, waiter);
  return plan;
}

// A library reduces one dtype at a time, so the arrays that are packed are split by dtype.
void Planner::planList(Plan& plan, const Call& list, uint8_t all) {
  const bool largeAreDirect = has(all, Placement::kDirect);
  std::map<DType, std::shared_ptr<Call>> packed;
  for (const ListEntry& entry : *list.list) {
    if (entry.bytes == 0) continue;
    if (isLarge(entry) && largeAreDirect) {
      const std::shared_ptr<Call> array = partOf(list, entry.dtype);
      array->input = array->output = entry.buffer;
      array->bytes = entry.bytes;
      planArray(plan, array, all);
      continue;
    }
    std::shared_ptr<Call>& part = packed[entry.dtype];
    if (!part) (part = partOf(list, entry.dtype))->list.emplace();
    part->append(entry.buffer, entry.dtype, entry.bytes);
  }
  for (auto& entry : packed) chooseMethod(plan, plan.work.emplace_back(Work{entry.second}), all);
  // Each rank has made room for its small arrays.
  plan.lacksRoom |= !largeAreDirect;
  for (size_t index = 1; index < plan.work.size(); ++index) plan.work[index].continuesCall = true;
}

void Planner::planUneven(Plan& plan, const Call& call, uint8_t all) {
  if (has(all, Placement::kWhole)) {
    const auto whole = std::make_shared<Call>(call);
    const bool isExchange = !reduces(call.collective) && call.issuedAs != CollectiveType::Allgather;
    whole->collective =
        isExchange ? CollectiveType::Alltoall : call.issuedAs.value_or(call.collective);
    if (!reduces(call.collective) ||
        (!reproducible_ && isNative(plan, {whole->collective, call.dtype, call.op, 0}))) {
      plan.work.push_back({whole, Work::Access::Direct});
      return;
    }
  }
  for (std::shared_ptr<Call>& part : partsOf(call)) planArray(plan, std::move(part), all);
  for (size_t index = 1; index < plan.work.size(); ++index) plan.work[index].continuesCall = true;
}

// This sets `lacksRoom` if a rank whose own arrays are direct may need staging all the same.
void Planner::planArray(Plan& plan, std::shared_ptr<const Call> shared, uint8_t all) {
  Work& work = plan.work.emplace_back(Work{std::move(shared)});
  const Call& call = *work.call;
  chooseMethod(plan, work, all);
  const bool isShort = staging_.fitsOneChunk(call);
  if (work.method != Method::Native || !(isShort || has(all, Placement::kDirect))) {
    plan.lacksRoom = true;
    return;
  }
  const bool needsOutput =
      call.collective == CollectiveType::Reduce && fallbacks_.reduceNeedsOutput();
  // A short reduce is one request anyway, so it gains nothing from reusing its input.
  const ReduceOp op = work.dividesAfter ? ReduceOp::Sum : call.op;
  const bool needsScratch =
      needsOutput &&
      (isShort || !isNative(plan, {call.collective, call.dtype, op, call.root, true}));
  plan.lacksRoom |= needsScratch;
  if (isDirect(call)) work.access = needsScratch ? Work::Access::Chunked : Work::Access::Direct;
}

void Planner::chooseMethod(Plan& plan, Work& work, uint8_t all) {
  const Call& call = *work.call;
  if (!reduces(call.collective)) return;
  work.method = Method::Composed;
  if (reproducible_ || isScan(call.collective)) return;
  if (isNative(plan, {call.collective, call.dtype, call.op, call.root})) {
    work.method = Method::Native;
    return;
  }
  // Our own average sums 16-bit floats in float32. A float16 sum would overflow far sooner, and a
  // bfloat16 sum has the same range but is rounded.
  const bool isNarrow = sizeOf(call.dtype) < sizeof(float);
  if (call.op != ReduceOp::Avg || call.dtype == DType::Float16) return;
  if (isNarrow && fallbacks_.traits().exact) return;
  const bool onHost = has(all, Placement::kOnHost);
  const CollectiveType sum = onHost ? call.collective : CollectiveType::ReduceScatter;
  if (!isNative(plan, {sum, call.dtype, ReduceOp::Sum, onHost ? call.root : 0})) return;
  work.method = onHost ? Method::Native : Method::SummedSlices;
  work.dividesAfter = onHost;
}

bool Planner::isNative(Plan& plan, const SelfCheck::Subject& subject) {
  const SelfCheck::Route route = selfCheck_.routeOf(subject);
  if (route == SelfCheck::Route::Untried && !plan.untested) plan.untested = subject;
  return route == SelfCheck::Route::Native;
}

void Planner::warnIfSlow(const Work& work, Waiter& waiter) {
  const Call& call = *work.call;
  if (work.method != Method::Composed || reproducible_ || call.bytes < kWarnFromBytes ||
      !touchesCard(call) || std::exchange(hasWarned_, true)) {
    return;
  }
  if (isScan(call.collective)) {
    return waiter.warn("The card's library has no scan, so " + std::to_string(call.bytes / kMiB) +
                       " MiB of card memory go through the host, which is much slower");
  }
  waiter.warn(std::string("The card's library cannot do ") + nameOf(call.collective) + " of " +
              nameOf(call.dtype) + " with op " + nameOf(call.op) + ", so " +
              std::to_string(call.bytes / kMiB) +
              " MiB of card memory go through the host, which is much slower. \"collectives "
              "selftest\" lists the pairs that are native");
}

}  // namespace collectives
