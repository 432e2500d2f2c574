#include "backends/ccl/matcher.h"

#include <algorithm>

#include "runtime/exit.h"
#include "transport/wire.h"

namespace collectives {
namespace {

// This is more than the pipeline ever has in flight.
constexpr size_t kStepsKept = 1024;

}  // namespace

Matcher::Matcher(Group& group, bool enabled)
    : group_(group), enabled_(enabled), lanes_(group.size()), reports_(group.size()) {}

std::unique_lock<std::mutex> Matcher::lockUnlessStopped() {
  std::unique_lock lock(mutex_);
  if (stopped_) throw Interrupted{};
  return lock;
}

void Matcher::onIssue(const Step& step) {
  const auto lock = lockUnlessStopped();
  unfinished_ = true;
  ++steps_;
  if (!enabled_) return;
  if (latest_.size() == kStepsKept) latest_.pop_front();
  latest_.push_back(step);
}

void Matcher::onIssue(const std::vector<P2pRequest>& requests) {
  const auto lock = lockUnlessStopped();
  unfinished_ = true;
  for (const P2pRequest& request : requests) {
    Lane& lane = request.outgoing ? lanes_[request.peer].sends : lanes_[request.peer].receives;
    lane = {lane.issued + 1, request.count};
  }
}

void Matcher::onProgress(bool allFinished) {
  const auto lock = lockUnlessStopped();
  if (allFinished) unfinished_ = false;
}

void Matcher::setCountsKnown(bool known) {
  const std::lock_guard lock(mutex_);
  known_ = known;
}

void Matcher::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  Writer steps;
  for (size_t index = 0; unfinished_ && index < latest_.size(); ++index) {
    const Step& step = latest_[index];
    steps.put(step.collective).put(step.dtype).put(step.op).put(step.root).put(step.bytes);
  }
  const std::string latest = steps.take();
  for (const int peer : group_.peers()) {
    Writer writer;
    // A process that is exiting will not be there for its side of the work.
    writer.put(enabled_ && known_ && !isExiting()).put(unfinished_).put(steps_).put(lanes_[peer]);
    group_.send(peer, {Message::Kind::IssuedWork, writer.take() + latest, {}});
  }
}

Matcher::Report Matcher::unpack(const std::string& bytes) {
  Reader reader(bytes);
  Report report{
      reader.get<bool>(), reader.get<bool>(), reader.get<uint64_t>(), reader.get<PeerLanes>(), {}};
  while (!reader.atEnd()) {
    report.latest.push_back({reader.get<CollectiveType>(), reader.get<DType>(),
                             reader.get<ReduceOp>(), Method::Native, reader.get<int>(), nullptr,
                             nullptr, reader.get<size_t>()});
  }
  return report;
}

bool Matcher::havePeersStopped() {
  bool all = true;
  for (const int peer : group_.peers()) {
    if (const auto message = group_.take(peer, Message::Kind::IssuedWork))
      reports_[peer] = unpack(message->bytes);
    all &= reports_[peer].has_value();
  }
  return all;
}

bool Matcher::isHopeless() {
  if (!enabled_ || !known_ || group_.anyLinkLost()) return true;
  // A report comes before its rank's shutdown notice, unless that rank never opened its library.
  const std::vector<Group::Departure> departures = group_.departures();
  havePeersStopped();
  return std::any_of(departures.begin(), departures.end(),
                     [&](const Group::Departure& each) { return !reports_[each.rank]; }) ||
         std::any_of(reports_.begin(), reports_.end(),
                     [](const std::optional<Report>& report) { return report && !report->known; });
}

Matcher::Missing Matcher::missing() const {
  Missing missing;
  for (const int peer : group_.peers()) {
    const std::optional<Report>& report = reports_[peer];
    if (!report || !report->unfinished) continue;
    const auto [sends, receives] = report->lanes;
    if (receives.issued > lanes_[peer].sends.issued)
      missing.transfers.push_back({true, peer, nullptr, receives.lastCount});
    if (sends.issued > lanes_[peer].receives.issued)
      missing.transfers.push_back({false, peer, nullptr, sends.lastCount});

    const auto ahead = static_cast<ptrdiff_t>(report->steps - steps_);
    if (ahead > static_cast<ptrdiff_t>(missing.steps.size()) &&
        ahead <= static_cast<ptrdiff_t>(report->latest.size())) {
      missing.steps.assign(report->latest.end() - ahead, report->latest.end());
    }
  }
  return missing;
}

}  // namespace collectives
