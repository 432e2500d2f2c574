#include "transport/status_server.h"

#include <sys/epoll.h>
#include <sys/socket.h>

#include <cerrno>
#include <map>
#include <mutex>
#include <utility>

#include "core/error.h"
#include "transport/connect_mesh.h"
#include "transport/listener.h"
#include "util/log.h"
#include "util/thread.h"

namespace collectives {
namespace {

// A client that does not read must not keep the thread from the others.
constexpr timeval kSendLimit{1, 0};
// A connection that finds no free descriptor stays pending, and would keep the thread spinning.
constexpr Duration kRetryAfter = 100ms;

class StatusThread {
 public:
  static StatusThread& instance() {
    static auto* thread = new StatusThread;
    return *thread;
  }

  void add(int socket, std::weak_ptr<StatusServer::Source> source) {
    const std::lock_guard lock(mutex_);
    epoll_event event{};
    event.events = EPOLLIN;
    event.data.fd = socket;
    if (epoll_ctl(poller_.get(), EPOLL_CTL_ADD, socket, &event) != 0)
      throw systemError(ErrorCode::OutOfMemory, "watch a socket");
    sources_[socket] = std::move(source);
  }

  void remove(int socket) {
    const std::lock_guard lock(mutex_);
    epoll_ctl(poller_.get(), EPOLL_CTL_DEL, socket, nullptr);
    sources_.erase(socket);
  }

 private:
  StatusThread() : poller_(epoll_create1(EPOLL_CLOEXEC)) {
    if (!poller_) throw systemError(ErrorCode::OutOfMemory, "watch a socket");
    startThread("coll-status", [this] {
      for (epoll_event event{};;) {
        if (epoll_wait(poller_.get(), &event, 1, -1) == 1) serve(event.data.fd);
      }
    }).detach();
  }

  void serve(int socket) {
    std::unique_lock lock(mutex_);
    const auto found = sources_.find(socket);
    if (found == sources_.end()) return;
    const FileDescriptor client(accept4(socket, nullptr, nullptr, SOCK_CLOEXEC));
    const std::shared_ptr<StatusServer::Source> source = found->second.lock();
    lock.unlock();
    if (!client) return std::this_thread::sleep_for(kRetryAfter);
    const std::optional<ucred> peer = peerCredentials(client.get());
    if (!source || !peer || peer->uid != geteuid()) return;
    try {
      sendAll(client.get(), source->report() + "\n");
    } catch (...) {
      debugLog("could not answer collectives status: " + currentError().message);
    }
  }

  static void sendAll(int client, const std::string& text) {
    setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &kSendLimit, sizeof kSendLimit);
    for (size_t done = 0; done < text.size();) {
      const ssize_t sent = send(client, text.data() + done, text.size() - done, MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return;
      done += std::max<ssize_t>(sent, 0);
    }
  }

  const FileDescriptor poller_;
  std::mutex mutex_;
  std::map<int, std::weak_ptr<StatusServer::Source>> sources_;
};

}  // namespace

StatusServer::StatusServer(const std::string& name, std::weak_ptr<Source> source) {
  SocketAddress address(std::nullopt, name);
  socket_ = address.openSocket();
  if (bind(socket_.get(), address.get(), address.length) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0)
    throw systemError(ErrorCode::Rendezvous, "listen on a Unix socket");
  StatusThread::instance().add(socket_.get(), std::move(source));
}

StatusServer::~StatusServer() { StatusThread::instance().remove(socket_.get()); }

}  // namespace collectives
