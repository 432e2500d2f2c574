// A mesh whose one peer is a plain TCP socket on loopback, so that the bytes can come in any parts.
#include "transport/mesh.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "util/clock.h"

namespace {

using namespace collectives;
using Kind = Message::Kind;

struct Connected final : Mesh::Receiver {
  // The peer takes little at a time, so that a long message stays in the mesh's socket.
  Connected() {
    const FileDescriptor listener(socket(AF_INET, SOCK_STREAM, 0));
    const int small = 4096, large = 128 * 1024, on = 1;
    setsockopt(listener.get(), SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t length = sizeof address;
    bind(listener.get(), generic, length);
    listen(listener.get(), 1);
    getsockname(listener.get(), generic, &length);

    std::vector<FileDescriptor> sockets(2);
    sockets[1] = FileDescriptor(socket(AF_INET, SOCK_STREAM, 0));
    setsockopt(sockets[1].get(), SOL_SOCKET, SO_SNDBUF, &large, sizeof large);
    connect(sockets[1].get(), generic, length);
    peer = FileDescriptor(accept(listener.get(), nullptr, nullptr));
    setsockopt(peer.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    mesh->open(*this, 0);
    mesh->connect(std::move(sockets));
  }

  void onMessage(int, Message message) override {
    bytes += message.bytes;
    ++messages;
  }
  void onLinkLost(int) override {}

  void write(std::string_view part) const {
    send(peer.get(), part.data(), part.size(), 0);
    std::this_thread::sleep_for(1ms);
  }

  bool receives(int count) const {
    return waitUntil([&] { return messages == count; }, 10s, 100us);
  }

  std::string readToEnd() const {
    std::string all;
    char buffer[4096];
    for (ssize_t got; (got = read(peer.get(), buffer, sizeof buffer)) > 0;) all.append(buffer, got);
    return all;
  }

  std::string bytes;
  std::atomic<int> messages{0};
  FileDescriptor peer;
  std::optional<Mesh> mesh{std::in_place, 0};
};

std::string frameOf(Kind kind, const std::string& bytes) {
  Connected sender;
  sender.mesh->send(1, 0, {kind, bytes, {}});
  sender.mesh.reset();
  return sender.readToEnd();
}

// The cut may fall in a header, in a message or in its padding, and a rank may poll between parts.
bool deliversWhereverCut(const std::string& last, bool polls) {
  const std::string frames = frameOf(Kind::Round, "round ") + frameOf(Kind::Object, last);
  Connected link;
  std::string expected;
  for (size_t cut = 1; cut < frames.size(); ++cut) {
    link.write(frames.substr(0, cut));
    if (polls) link.mesh->pollRounds(1);
    link.write(frames.substr(cut));
    expected += "round " + last;
    if (!link.receives(2 * cut)) return false;
  }
  return link.bytes == expected;
}

bool deliversEarlierRoundOnRequest() {
  Connected link;
  link.write(frameOf(Kind::Round, "round"));
  const Mesh::WakeupRequest request(*link.mesh, 1);
  return link.receives(1);
}

bool sendsAllThoughClosedWithRoundUnread() {
  Connected link;
  const std::string notice(64 * 1024, 'n');
  link.write(frameOf(Kind::Round, "round"));
  link.mesh->send(1, 0, {Kind::Shutdown, notice, {}});
  link.mesh->close(0);
  link.mesh.reset();
  return link.readToEnd().find(notice) != std::string::npos;
}

void report(const char* name, bool holds) { std::printf("%s: %s\n", name, holds ? "yes" : "no"); }

}  // namespace

int main() {
  report("short message", deliversWhereverCut("short", false));
  report("long message", deliversWhereverCut(std::string(300, 'x'), false));
  report("while polled", deliversWhereverCut("short", true));
  report("on request", deliversEarlierRoundOnRequest());
  report("closed unread", sendsAllThoughClosedWithRoundUnread());
}
