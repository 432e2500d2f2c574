#include "transport/liveness.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

namespace collectives {
namespace {

constexpr unsigned kSilenceMs = 12'000;
// TCP_RTO_MAX_MS, from Linux 6.15. Older kernels refuse it, and probe a peer that has stopped
// reading ever less often, down to once in two minutes.
constexpr int kMaxRetryInterval = 44;

}  // namespace

void startProbing(int socket) {
  const std::array<std::array<int, 3>, 4> options{{{SOL_SOCKET, SO_KEEPALIVE, 1},
                                                   {IPPROTO_TCP, TCP_KEEPIDLE, 4},
                                                   {IPPROTO_TCP, TCP_KEEPINTVL, 2},
                                                   {IPPROTO_TCP, kMaxRetryInterval, 4000}}};
  for (const auto& [level, name, value] : options)
    setsockopt(socket, level, name, &value, sizeof value);
}

std::optional<bool> isHostSilent(int socket) {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return std::nullopt;
  // The answer to the latest attempt may be on its way, so it takes two to prove anything.
  return info.tcpi_last_ack_recv >= kSilenceMs &&
         (info.tcpi_probes >= 2 || info.tcpi_retransmits >= 2);
}

}  // namespace collectives
