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

constexpr size_t kProofBytes = kProofLength * sizeof(uint64_t);

}  // namespace

// All that exists only while the backend is open.
struct AcceleratorBackend::Session {
  Session(std::shared_ptr<Card> held, std::unique_ptr<Collectives> library, const Traits& traits,
          Group& group, std::unique_ptr<Turns> turns)
      : card(std::move(held)),
        turns(std::move(turns)),
        fabric(*card, std::move(library), traits, group.rank(), group.size()),
        staging(*card, fabric),
        proofs(group, fabric, staging) {}

  const std::shared_ptr<Card> card;
  const std::unique_ptr<Turns> turns;
  Fabric fabric;
  Staging staging;
  Proofs proofs;
};

AcceleratorBackend::AcceleratorBackend(Vendor& vendor, Settings settings)
    : vendor_(vendor), traits_(vendor.traits()), settings_(settings) {}

AcceleratorBackend::~AcceleratorBackend() = default;

std::shared_ptr<Device> AcceleratorBackend::device() const {
  const std::lock_guard lock(mutex_);
  return device_;
}

void AcceleratorBackend::open(Group& group, Waiter& waiter) {
  group_ = &group;
  Meeting meeting{group.rank(),
                  group.size(),
                  {},
                  {},
                  [&](const std::string& bytes) { return group.exchange(bytes, waiter); },
                  &group};
  for (const Group::Member& member : group.members()) {
    meeting.hosts.push_back(member.host);
    meeting.jobRanks.push_back(member.jobRank);
  }
  if (std::string objection = vendor_.objection(meeting.hosts); !objection.empty()) {
    throw Error(ErrorCode::InvalidArgument, std::move(objection));
  }
  if (!traits_.sharesCards) requireOwnCards(waiter);

  std::shared_ptr<Device> device =
      traits_.usesHostMemory ? nullptr : Device::open(vendor_, settings_.card);
  const std::shared_ptr<Card> card = device ? device->card() : vendor_.openCard(settings_.card);
  // Trouble in clearing away a failed communicator must not cost the one that replaces it.
  card->deferred().print();
  const bool takesTurns = traits_.sharesQueues && group.size() > 1;
  auto turns = std::make_unique<Turns>(takesTurns ? device->turnstile() : nullptr, group);
  // A library would wait for ever for a rank that could not get its card.
  turns->meet(waiter);
  std::unique_ptr<Collectives> library;
  turns->withAll(true, waiter, [&] { library = vendor_.connect(*card, meeting); });
  auto session =
      std::make_unique<Session>(card, std::move(library), traits_, group, std::move(turns));
  shutDownAtExit(vendor_);
  {
    const std::lock_guard lock(mutex_);
    device_ = std::move(device);
    session_ = std::move(session);
  }
  session_->turns->withAll(false, waiter, [&] { session_->proofs.proveWords(waiter); });
}

void AcceleratorBackend::requireOwnCards(Waiter& waiter) const {
  const std::vector<std::string> cards =
      group_->exchange(Writer().put(settings_.card).take(), waiter);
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

bool AcceleratorBackend::run(const Call& call, Waiter& waiter) {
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
  bool inPlace = movesData && staging.liesReady(call);
  const bool oneChunk = staging.fitsOneChunk(call);
  const bool checks = settings_.check || call.operation == Operation::Barrier || !oneChunk;
  if (checks) inPlace = agree(*group_, call, inPlace, waiter) || (inPlace && oneChunk);

  Turns& turns = *session_->turns;
  if (call.purpose == Operation::Split) turns.expectCompany();
  if (movesData) turns.withAll(checks, waiter, [&] { runInTurn(call, inPlace, waiter); });
  return true;
}

void AcceleratorBackend::runInTurn(const Call& call, bool inPlace, Waiter& waiter) {
  Staging& staging = session_->staging;
  if (call.list) {
    runList(call, waiter);
  } else if (const bool composed = composes(call, waiter); composed || !inPlace) {
    staging.runInChunks(call, composed, waiter);
  } else {
    // A short reduce is one request anyway, and needs no trust.
    const bool isLongReduce = call.operation == Operation::Reduce && !staging.fitsOneChunk(call);
    staging.runInPlace(call, isLongReduce && session_->proofs.reduceSparesInput(call, waiter),
                       waiter);
  }
}

// Before the check, while a shortage can still cost just this call.
void AcceleratorBackend::reserveOrRefuse(const Call& call, Waiter& waiter) {
  std::optional<Error> shortage;
  try {
    return session_->staging.reserve(
        call.operation, std::max(call.bytes, reduces(call.operation) ? kProofBytes : 0));
  } catch (...) {
    shortage = currentError();
    if (shortage->code != ErrorCode::OutOfMemory || !settings_.check) throw;
  }
  Call refused;
  refused.operation = call.purpose.value_or(call.operation);
  refused.refusal = shortage->message;
  try {
    agree(*group_, refused, false, waiter);
  } catch (const Recoverable&) {  // NOLINT(bugprone-empty-catch): the mismatch is for the peers
  }
  throw Recoverable(*shortage);
}

// A library reduces one dtype at a time.
void AcceleratorBackend::runList(const Call& call, Waiter& waiter) {
  std::map<DType, Call> lists;
  for (const Part& part : *call.list) {
    if (part.bytes == 0) continue;
    Call& list = lists[part.dtype];
    if (!list.list) list.list.emplace();
    list.append(part.buffer, part.dtype, part.bytes);
  }
  for (auto& [dtype, list] : lists) {
    list.operation = call.operation;
    list.op = call.op;
    list.dtype = dtype;
    session_->staging.runInChunks(list, composes(list, waiter), waiter);
  }
}

bool AcceleratorBackend::composes(const Call& call, Waiter& waiter) {
  return reduces(call.operation) &&
         (settings_.reproducible ||
          session_->proofs.routeFor(call, waiter) != Proofs::Route::Native);
}

bool AcceleratorBackend::run(Batch& batch, Waiter& waiter) {
  for (Transfer& transfer : batch) {
    try {
      session_->staging.reserve(transfer.call.operation, transfer.call.bytes);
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
  runBatch(batch, *group_, session_->staging, *session_->turns, waiter);
  return true;
}

void AcceleratorBackend::copy(Buffer to, Buffer from, size_t bytes, Waiter& waiter) {
  session_->staging.copy(to, from, bytes, waiter);
}

std::unique_ptr<Backend> AcceleratorBackend::spawn() const {
  return std::make_unique<AcceleratorBackend>(vendor_, settings_);
}

std::shared_ptr<HostBlock> AcceleratorBackend::allocate(size_t bytes) const {
  const std::shared_ptr<Device> held = device();
  return held && bytes > 0 ? held->allocatePinned(bytes) : nullptr;
}

const char* AcceleratorBackend::route(DType dtype, Op op) const {
  constexpr std::array<const char*, 4> kNames{"untried", "native", "composed", "distrusted"};
  if (settings_.reproducible) return "composed";
  const std::lock_guard lock(mutex_);
  return kNames[session_ ? static_cast<size_t>(session_->proofs.verdictOn(dtype, op)) : 0];
}

void AcceleratorBackend::withdraw() noexcept {
  if (!session_) return;
  session_->fabric.drain();
  session_->staging.drain();
}

bool AcceleratorBackend::close() noexcept {
  if (session_ && !(session_->staging.hasEnded() && session_->fabric.hasEnded())) return false;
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
