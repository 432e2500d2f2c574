#include "transport/mesh.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <list>

#include "core/error.h"
#include "transport/liveness.h"
#include "util/log.h"
#include "util/thread.h"

namespace collectives {
namespace {

constexpr uint32_t kStop = UINT32_MAX;
constexpr uint64_t kLinkEnded = UINT64_MAX;

epoll_event eventFor(uint32_t tag) {
  epoll_event event{};
  event.events = tag == kStop ? EPOLLIN : EPOLLIN | EPOLLOUT | EPOLLET;
  event.data.u32 = tag;
  return event;
}

void watch(const FileDescriptor& poller, int descriptor, uint32_t tag) {
  epoll_event event = eventFor(tag);
  if (epoll_ctl(poller.get(), EPOLL_CTL_ADD, descriptor, &event) != 0) {
    throw systemError(ErrorCode::Rendezvous, "watch the other ranks");
  }
}

}  // namespace

Mesh::WakeupRequest::WakeupRequest(const Mesh& mesh, int from) : link_(*mesh.links_[from]) {
  link_.requestWakeups();
  // Before Linux 4.18, a lower mark does not make epoll look at what has already arrived.
  epoll_event event = eventFor(from);
  epoll_ctl(mesh.poller_.get(), EPOLL_CTL_MOD, link_.socket(), &event);
}

Mesh::~Mesh() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Mesh::connect(std::vector<FileDescriptor> sockets) {
  if (sockets.size() < 2) return;
  poller_ = FileDescriptor(epoll_create1(EPOLL_CLOEXEC));
  stop_ = FileDescriptor(eventfd(0, EFD_CLOEXEC));
  if (!poller_ || !stop_) throw systemError(ErrorCode::Rendezvous, "watch the other ranks");
  watch(poller_, stop_.get(), kStop);
  for (FileDescriptor& socket : sockets) {
    if (socket) watch(poller_, socket.get(), links_.size());
    links_.push_back(socket ? std::make_unique<Link>(std::move(socket)) : nullptr);
  }
  closedByPeer_ = std::vector<std::atomic<bool>>(links_.size());
  reads_.resize(links_.size());
  connected_.store(true, std::memory_order_release);
  thread_ = startThread("coll-mesh", [this] { runLoop(); });
}

uint32_t Mesh::open(Receiver& receiver, std::optional<uint32_t> contextId) {
  const std::lock_guard lock(mutex_);
  if (!contextId) contextId = 2 * opened_++;
  receivers_[*contextId] = &receiver;
  for (const int rank : lost_) receiver.onLinkLost(rank);
  return *contextId;
}

void Mesh::close(uint32_t contextId) {
  // The process may end next, and TCP drops the unsent data of a socket that is closed unread.
  if (connected_.load(std::memory_order_acquire)) {
    const std::lock_guard reading(readMutex_);
    for (int peer = 0; peer < static_cast<int>(links_.size()); ++peer) {
      if (peer != rank_) readRounds(peer);
    }
  }
  const std::lock_guard lock(mutex_);
  receivers_.erase(contextId);
}

void Mesh::send(int to, uint32_t contextId, const Message& message) {
  if (connected_.load(std::memory_order_acquire)) links_[to]->send(contextId, message);
}

void Mesh::pollRounds(int from) noexcept {
  if (const std::unique_lock reading{readMutex_, std::try_to_lock}) readRounds(from);
}

void Mesh::readRounds(int from) noexcept {
  if (reads_[from] == kLinkEnded) return;
  try {
    links_[from]->receiveRounds([&](Link::Received received) {
      const std::lock_guard lock(mutex_);
      deliver(from, std::move(received));
    });
  } catch (...) {  // NOLINT(bugprone-empty-catch): the Round is still there for a later read
  }
}

bool Mesh::flushed() {
  if (!connected_.load(std::memory_order_acquire)) return true;
  return std::all_of(links_.begin(), links_.end(),
                     [](auto& link) { return !link || link->flush(); });
}

// A read empties its socket, so one more of each link is enough, however much arrives meanwhile.
void Mesh::catchUp(const std::vector<int>& ranks) {
  std::vector<pollfd> sockets;
  sockets.reserve(ranks.size());
  for (const int rank : ranks) sockets.push_back({links_[rank]->socket(), POLLIN, 0});
  std::unique_lock lock(readMutex_);
  while (poll(sockets.data(), sockets.size(), 0) < 0) {
    if (errno != EINTR) throw systemError(ErrorCode::Backend, "watch the other ranks");
  }
  std::map<int, uint64_t> unread;
  // Without these a poller could empty a socket, and the read that we wait for would never come.
  std::list<WakeupRequest> wakeups;
  for (size_t index = 0; index < ranks.size(); ++index) {
    const int rank = ranks[index];
    if (sockets[index].revents == 0 || reads_[rank] == kLinkEnded) continue;
    unread[rank] = reads_[rank];
    wakeups.emplace_back(*this, rank);
  }
  for (const auto& link : unread)
    readEnded_.wait(lock, [&] { return reads_[link.first] != link.second; });
}

bool Mesh::isLost(int rank) {
  const std::lock_guard lock(mutex_);
  return std::find(lost_.begin(), lost_.end(), rank) != lost_.end();
}

void Mesh::disconnect() {
  const std::lock_guard lock(mutex_);
  for (const auto& link : links_) {
    if (link) shutdown(link->socket(), SHUT_RDWR);
  }
  onLinkLost(rank_);
}

void Mesh::runLoop() {
  std::array<epoll_event, 64> events{};
  const bool overTcp =
      std::any_of(links_.begin(), links_.end(), [](auto& link) { return link && link->isTcp(); });
  Instant nextCheck{};
  while (true) {
    if (overTcp && Clock::now() >= nextCheck) {
      dropSilentHosts();
      nextCheck = Clock::now() + kLivenessInterval;
    }
    const int timeout = overTcp ? static_cast<int>(kLivenessInterval / 1ms) : -1;
    const int count = epoll_wait(poller_.get(), events.data(), events.size(), timeout);
    for (int index = 0; index < count; ++index) {
      const epoll_event& event = events[index];
      if (event.data.u32 == kStop) return;
      const auto peer = static_cast<int>(event.data.u32);
      if ((event.events & EPOLLOUT) != 0) links_[peer]->flush();
      if ((event.events & ~EPOLLOUT) != 0) read(peer);
    }
  }
}

void Mesh::dropSilentHosts() {
  for (const auto& link : links_) {
    // The link then reads as closed, after any messages that had arrived.
    if (link && isHostSilent(link->socket(), hosts_.own.hostTimeout))
      shutdown(link->socket(), SHUT_RDWR);
  }
}

void Mesh::read(int from) {
  std::vector<Link::Received> messages;
  bool open = false;
  const std::lock_guard reading(readMutex_);
  std::unique_lock lock(mutex_, std::defer_lock);
  try {
    const bool more = links_[from]->receive(messages);
    lock.lock();
    for (Link::Received& received : messages) deliver(from, std::move(received));
    open = more;
    closedByPeer_[from] = !more && !links_[from]->endedWithBacklog();
  } catch (const std::exception& error) {
    debugLog("rank " + std::to_string(rank_) + " cuts its link to " + describeRanks({from}) + ": " +
             error.what());
    // A message has been lost, so nothing later on this link can be trusted.
    shutdown(links_[from]->socket(), SHUT_RDWR);
    if (!lock) lock.lock();
  }
  reads_[from] = open ? reads_[from] + 1 : kLinkEnded;
  readEnded_.notify_all();
  if (open) return;
  epoll_ctl(poller_.get(), EPOLL_CTL_DEL, links_[from]->socket(), nullptr);
  onLinkLost(from);
}

void Mesh::deliver(int from, Link::Received received) {
  const auto found = receivers_.find(received.contextId);
  if (found != receivers_.end()) found->second->onMessage(from, std::move(received.message));
}

void Mesh::onLinkLost(int rank) {
  lost_.push_back(rank);
  for (const auto& entry : receivers_) entry.second->onLinkLost(rank);
}

}  // namespace collectives
