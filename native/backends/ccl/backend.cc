#include "backends/ccl/backend.h"

#include <array>
#include <map>
#include <set>
#include <utility>

#include "backends/ccl/known_answers.h"
#include "backends/ccl/p2p_schedule.h"
#include "backends/ccl/self_check.h"
#include "comm/consistency_check.h"
#include "runtime/exit.h"
#include "transport/wire.h"

namespace collectives {
namespace {

constexpr size_t kSelfCheckBytes = kSelfCheckCount * sizeof(uint64_t);

}  // namespace

// All that exists only while the backend is open.
struct CclBackend::Session {
  Session(std::shared_ptr<Device> held, std::unique_ptr<Collectives> library, const Traits& traits,
          Group& group, std::unique_ptr<LaunchOrder> launchOrder)
      : card(std::move(held)),
        launchOrder(std::move(launchOrder)),
        fallbacks(*card, std::move(library), traits, group.rank(), group.size()),
        staging(*card, fallbacks),
        selfCheck(group, fallbacks, staging) {}

  const std::shared_ptr<Device> card;
  const std::unique_ptr<LaunchOrder> launchOrder;
  Fallbacks fallbacks;
  Staging staging;
  SelfCheck selfCheck;
};

CclBackend::CclBackend(Vendor& vendor, Settings settings)
    : vendor_(vendor), traits_(vendor.traits()), settings_(settings) {}

CclBackend::~CclBackend() = default;

std::shared_ptr<DeviceContext> CclBackend::device() const {
  const std::lock_guard lock(mutex_);
  return device_;
}

void CclBackend::open(Group& group, Waiter& waiter) {
  group_ = &group;
  ConnectInfo info{group.rank(),
                   group.size(),
                   {},
                   {},
                   [&](const std::string& bytes) { return group.allgather(bytes, waiter); },
                   &group};
  for (const Group::Member& member : group.members()) {
    info.hosts.push_back(member.host);
    info.jobRanks.push_back(member.jobRank);
  }
  if (std::string checkTopology = vendor_.checkTopology(info.hosts); !checkTopology.empty()) {
    throw Error(ErrorCode::InvalidArgument, std::move(checkTopology));
  }
  if (!traits_.sharesCards) requireOwnCards(waiter);

  std::shared_ptr<DeviceContext> device =
      traits_.usesHostMemory ? nullptr : DeviceContext::open(vendor_, settings_.card);
  const std::shared_ptr<Device> card = device ? device->card() : vendor_.openDevice(settings_.card);
  // Trouble in clearing away a failed communicator must not cost the one that replaces it.
  card->deferred().print();
  const bool takesTurns = traits_.sharesQueues && group.size() > 1;
  auto launchOrder =
      std::make_unique<LaunchOrder>(takesTurns ? device->turnstile() : nullptr, group);
  // A library would wait for ever for a rank that could not get its card.
  launchOrder->meet(waiter);
  std::unique_ptr<Collectives> library;
  launchOrder->withAll(true, waiter, [&] { library = vendor_.connect(*card, info); });
  auto session =
      std::make_unique<Session>(card, std::move(library), traits_, group, std::move(launchOrder));
  shutDownAtExit(vendor_);
  {
    const std::lock_guard lock(mutex_);
    device_ = std::move(device);
    session_ = std::move(session);
  }
  session_->launchOrder->withAll(false, waiter,
                                 [&] { session_->selfCheck.checkDataMovement(waiter); });
}

void CclBackend::requireOwnCards(Waiter& waiter) const {
  const std::vector<std::string> cards =
      group_->allgather(Writer().put(settings_.card).take(), waiter);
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
  Staging& staging = session_->staging;
  const bool movesData = call.bytes > 0 && !call.refusal;
  if (movesData) reserveOrRefuse(call, waiter);
  session_->card->deferred().raise();

  // Ranks may differ in where their arrays lie, but must all cut a long call in the same way.
  bool unstaged = movesData && staging.canRunUnstaged(call);
  const bool oneChunk = staging.fitsOneChunk(call);
  const bool checks = settings_.check || call.collective == CollectiveType::Barrier || !oneChunk;
  if (checks) unstaged = agree(*group_, call, unstaged, waiter) || (unstaged && oneChunk);

  LaunchOrder& launchOrder = *session_->launchOrder;
  if (call.issuedAs == CollectiveType::Split) launchOrder.expectCompany();
  if (movesData) launchOrder.withAll(checks, waiter, [&] { runInTurn(call, unstaged, waiter); });
  return true;
}

void CclBackend::runInTurn(const Call& call, bool unstaged, Waiter& waiter) {
  Staging& staging = session_->staging;
  if (call.list) {
    runList(call, waiter);
  } else if (const bool composed = composes(call, waiter); composed || !unstaged) {
    staging.runStaged(call, composed, waiter);
  } else {
    // A short reduce is one request anyway, and needs no trust.
    const bool isLongReduce =
        call.collective == CollectiveType::Reduce && !staging.fitsOneChunk(call);
    staging.runUnstaged(call, isLongReduce && session_->selfCheck.reduceSparesInput(call, waiter),
                        waiter);
  }
}

// Before the check, while a shortage can still cost just this call.
void CclBackend::reserveOrRefuse(const Call& call, Waiter& waiter) {
  std::optional<Error> shortage;
  try {
    return session_->staging.reserve(
        call.collective, std::max(call.bytes, reduces(call.collective) ? kSelfCheckBytes : 0));
  } catch (...) {
    shortage = currentError();
    if (shortage->code != ErrorCode::OutOfMemory || !settings_.check) throw;
  }
  Call refused;
  refused.collective = call.issuedAs.value_or(call.collective);
  refused.refusal = shortage->message;
  try {
    agree(*group_, refused, false, waiter);
  } catch (const Recoverable&) {  // NOLINT(bugprone-empty-catch): the mismatch is for the peers
  }
  throw Recoverable(*shortage);
}

// A library reduces one dtype at a time.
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
    session_->staging.runStaged(list, composes(list, waiter), waiter);
  }
}

bool CclBackend::composes(const Call& call, Waiter& waiter) {
  return reduces(call.collective) &&
         (settings_.reproducible ||
          session_->selfCheck.routeFor(call, waiter) != SelfCheck::Route::Native);
}

bool CclBackend::run(Batch& batch, Waiter& waiter) {
  for (Transfer& transfer : batch) {
    try {
      session_->staging.reserve(transfer.call.collective, transfer.call.bytes);
    } catch (const Error& error) {
      if (error.code != ErrorCode::OutOfMemory) throw;
      // Growing has lost the room that the others had.
      for (Transfer& each : batch) {
        each.error = error;
        each.call.refusal = error.message;
      }
      break;
    }
  }
  session_->card->deferred().raise();
  runP2pBatch(batch, *group_, session_->staging, *session_->launchOrder, waiter);
  return true;
}

void CclBackend::copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) {
  session_->staging.copy(to, from, bytes, waiter);
}

std::unique_ptr<Backend> CclBackend::createChild() const {
  return std::make_unique<CclBackend>(vendor_, settings_);
}

std::shared_ptr<HostAllocation> CclBackend::allocate(size_t bytes) const {
  const std::shared_ptr<DeviceContext> held = device();
  return held && bytes > 0 ? held->allocatePinned(bytes) : nullptr;
}

const char* CclBackend::route(DType dtype, ReduceOp op) const {
  constexpr std::array<const char*, 4> kNames{"untried", "native", "composed", "distrusted"};
  if (settings_.reproducible) return "composed";
  const std::lock_guard lock(mutex_);
  return kNames[session_ ? static_cast<size_t>(session_->selfCheck.worstRoute(dtype, op)) : 0];
}

void CclBackend::abandonCall() noexcept {
  if (!session_) return;
  session_->fallbacks.drain();
  session_->staging.drain();
}

bool CclBackend::close() noexcept {
  if (session_ && !(session_->staging.isIdle() && session_->fallbacks.isIdle())) return false;
  // Destroyed after the lock is released, since a library may take its time.
  std::unique_ptr<Session> session;
  const std::lock_guard lock(mutex_);
  session = std::move(session_);
  return true;
}

void shutDownAtExit(Vendor& vendor) {
  static auto* mutex = new std::mutex;
  static auto* known = new std::set<Vendor*>;
  const std::lock_guard lock(*mutex);
  if (!known->insert(&vendor).second) return;
  // MPI waits there for the slowest rank, and its launcher kills the job if we leave before.
  finishAtCleanExit([&vendor] { vendor.shutDown(); },
                    vendor.traits().usesHostMemory ? kForever : 10s);
}

}  // namespace collectives
