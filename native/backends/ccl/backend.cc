#include "backends/ccl/backend.h"

#include <array>
#include <map>
#include <utility>

#include "backends/ccl/p2p_schedule.h"
#include "backends/ccl/self_check.h"
#include "comm/consistency_check.h"
#include "transport/wire.h"

namespace collectives {
namespace {

constexpr size_t kSelfCheckBytes = kSelfCheckCount * sizeof(uint64_t);

}  // namespace

// All that exists only while the backend is open.
struct CclBackend::OpenState {
  OpenState(std::unique_ptr<Collectives> library, const Traits& traits, const ConnectInfo& info,
            std::unique_ptr<LaunchOrder> launchOrder)
      : device(info.device),
        launchOrder(std::move(launchOrder)),
        fallbacks(device, std::move(library), traits, info.rank, info.size),
        staging(device, fallbacks),
        selfCheck(info.group, fallbacks, staging),
        p2p(info.group, staging, *this->launchOrder) {}

  // Throws an error that the device met in the background, where nobody could be told.
  void raiseDeferredError() const {
    if (device != nullptr) device->deferred().raise();
  }

  Device* const device;  // or null. CclBackend::device_ keeps it.
  const std::unique_ptr<LaunchOrder> launchOrder;
  Fallbacks fallbacks;
  Staging staging;
  SelfCheck selfCheck;
  P2pSchedule p2p;
};

CclBackend::CclBackend(Vendor& vendor, Settings settings)
    : vendor_(vendor), traits_(vendor.traits()), settings_(std::move(settings)) {}

CclBackend::~CclBackend() = default;

std::shared_ptr<DeviceContext> CclBackend::device() const {
  const std::lock_guard lock(mutex_);
  return device_;
}

void CclBackend::open(Group& group, Waiter& waiter) {
  group_ = &group;
  ConnectInfo info(group, waiter);
  if (std::string problem = vendor_.checkTopology(info.hosts); !problem.empty()) {
    throw Error(ErrorCode::InvalidArgument, std::move(problem));
  }
  std::shared_ptr<DeviceContext> device;
  if (traits_.hasDevices) {
    if (!traits_.sharesDevices) requireDistinctCards(waiter);
    const CardId& card = settings_.card;
    device = DeviceContext::open({&vendor_, card.number}, [&] { return vendor_.openDevice(card); });
    info.device = device->device().get();
    // An error in releasing a failed communicator must not fail the one that replaces it.
    info.device->deferred().print();
  }

  const bool needsLock = traits_.sharesQueues && group.size() > 1;
  auto launchOrder =
      std::make_unique<LaunchOrder>(needsLock ? device->launchLock() : nullptr, group);
  // This is also a barrier: a library would wait for ever for a rank that could not get its card.
  launchOrder->open(waiter);
  std::unique_ptr<Collectives> library;
  launchOrder->withAll(true, waiter, [&] { library = vendor_.connect(info); });
  auto state =
      std::make_unique<OpenState>(std::move(library), traits_, info, std::move(launchOrder));
  shutDownAtExit(vendor_);
  {
    const std::lock_guard lock(mutex_);
    device_ = std::move(device);
    state_ = std::move(state);
  }
  state_->launchOrder->withAll(false, waiter, [&] { state_->selfCheck.checkDataMovement(waiter); });
}

void CclBackend::requireDistinctCards(Waiter& waiter) const {
  const std::vector<std::string> cards =
      group_->allgather(Writer().put(settings_.card.number).take(), waiter);
  std::map<std::pair<int, std::string>, int> holders;
  for (int rank = 0; rank < group_->size(); ++rank) {
    const auto [holder, isFirst] =
        holders.insert({{group_->members()[rank].host, cards[rank]}, rank});
    if (isFirst) continue;
    const std::vector<int> ranks{holder->second, rank};
    throw Error(ErrorCode::InvalidArgument,
                "Each rank needs a card of its own, but " + describeRanks(ranks) +
                    " chose the same one. Give them different values of deviceIndex",
                ranks);
  }
}

bool CclBackend::run(const Call& call, Waiter& waiter) {
  if (call.refusal && !settings_.check) {
    throw Error(ErrorCode::Mismatch,
                describeRanks({group_->rank()}) + " made " + describeCall(call, group_->size()) +
                    ". With check: false the ranks cannot get back in step",
                {group_->rank()});
  }
  Staging& staging = state_->staging;
  const bool movesData = call.bytes > 0 && !call.refusal;
  if (movesData) reserveOrRefuse(call, waiter);
  state_->raiseDeferredError();

  // Ranks may differ in where their arrays lie, but must all give the library the same requests. So
  // a call of several chunks runs unstaged only if it can on every rank.
  bool unstaged = movesData && staging.canRunUnstaged(call);
  const bool oneChunk = staging.fitsOneChunk(call);
  const bool checks = settings_.check || call.collective == CollectiveType::Barrier || !oneChunk;
  if (checks)
    unstaged = checkConsistency(*group_, call, unstaged, waiter) || (unstaged && oneChunk);

  LaunchOrder& launchOrder = *state_->launchOrder;
  if (call.issuedAs == CollectiveType::Split) launchOrder.onSplit();
  if (movesData) launchOrder.withAll(checks, waiter, [&] { launch(call, unstaged, waiter); });
  return true;
}

void CclBackend::launch(const Call& call, bool unstaged, Waiter& waiter) {
  Staging& staging = state_->staging;
  if (call.list) {
    runList(call, waiter);
  } else if (const bool composed = composes(call, waiter); composed || !unstaged) {
    staging.runStaged(call, composed, waiter);
  } else {
    // A short reduce is one request anyway, so it gains nothing from reusing its input.
    const bool isLongReduce =
        call.collective == CollectiveType::Reduce && !staging.fitsOneChunk(call);
    staging.runUnstaged(call, isLongReduce && state_->selfCheck.reduceSparesInput(call, waiter),
                        waiter);
  }
}

// Reserves the staging buffers. It comes before the consistency check, so that a shortage of memory
// can be sent to the peers as a refusal, and fail just this call.
void CclBackend::reserveOrRefuse(const Call& call, Waiter& waiter) {
  std::optional<Error> shortage;
  try {
    return state_->staging.reserve(
        call.collective, std::max(call.bytes, reduces(call.collective) ? kSelfCheckBytes : 0));
  } catch (...) {
    shortage = currentError();
    if (shortage->code != ErrorCode::OutOfMemory || !settings_.check) throw;
  }
  Call refused;
  refused.collective = call.issuedAs.value_or(call.collective);
  refused.refusal = shortage->message;
  try {
    checkConsistency(*group_, refused, false, waiter);
  } catch (const Recoverable&) {  // NOLINT(bugprone-empty-catch): the mismatch is for the peers
  }
  throw Recoverable(*shortage);
}

// A library reduces one dtype at a time, so the list is split by dtype.
void CclBackend::runList(const Call& call, Waiter& waiter) {
  std::map<DType, Call> lists;
  for (const ListEntry& entry : *call.list) {
    if (entry.bytes == 0) continue;
    Call& list = lists[entry.dtype];
    if (!list.list) list.list.emplace();
    list.append(entry.buffer, entry.dtype, entry.bytes);
  }
  for (auto& [dtype, list] : lists) {
    list.collective = call.collective;
    list.op = call.op;
    list.dtype = dtype;
    state_->staging.runStaged(list, composes(list, waiter), waiter);
  }
}

bool CclBackend::composes(const Call& call, Waiter& waiter) {
  return reduces(call.collective) &&
         (settings_.reproducible ||
          state_->selfCheck.routeFor(call, waiter) != SelfCheck::Route::Native);
}

void CclBackend::prepare(Transfer& transfer) {
  try {
    state_->staging.reserve(transfer.call.collective, transfer.call.bytes);
  } catch (...) {
    const Error error = currentError();
    if (error.code != ErrorCode::OutOfMemory) throw;
    transfer.refuse(error);
  }
  state_->raiseDeferredError();
}

void CclBackend::post(Transfer& transfer) { state_->p2p.post(transfer); }

bool CclBackend::progress(FunctionRef<bool()> interrupted, Waiter& waiter) {
  state_->p2p.progress(interrupted, waiter);
  return true;
}

void CclBackend::copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) {
  state_->staging.copy(to, from, bytes, waiter);
}

std::unique_ptr<Backend> CclBackend::createChild() const {
  return std::make_unique<CclBackend>(vendor_, settings_);
}

std::shared_ptr<HostAllocation> CclBackend::allocate(size_t bytes) const {
  const std::shared_ptr<DeviceContext> held = device();
  return held && bytes >= minPinnedBytes() ? held->allocatePinned(bytes) : nullptr;
}

const char* CclBackend::route(DType dtype, ReduceOp op) const {
  constexpr std::array<const char*, 4> kNames{"untried", "native", "composed", "distrusted"};
  if (settings_.reproducible) return "composed";
  const std::lock_guard lock(mutex_);
  return kNames[state_ ? static_cast<size_t>(state_->selfCheck.worstRoute(dtype, op)) : 0];
}

void CclBackend::abandonCall() noexcept {
  if (!state_) return;
  state_->fallbacks.drain();
  state_->staging.drain();
}

bool CclBackend::close() noexcept {
  if (state_ && !(state_->staging.isIdle() && state_->fallbacks.isIdle())) return false;
  // The state is destroyed after the lock is released, since a library may take its time.
  std::unique_ptr<OpenState> state;
  const std::lock_guard lock(mutex_);
  state = std::move(state_);
  return true;
}

}  // namespace collectives
