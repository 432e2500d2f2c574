#include "transport/liveness.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace collectives {
namespace {

// TCP_RTO_MAX_MS, from Linux 6.15. Older kernels refuse it, and double the time between retries up
// to two minutes.
constexpr int kMaxRetryInterval = 44;
constexpr Duration kLongestRetryInterval = 120s;

// These are the kernel's limits on keepalive.
constexpr Duration kLongestProbeInterval = 32'767s;
constexpr Duration::rep kMostProbes = 127;

// A link that came back within the timeout is seen only at the next retry. Where the kernel doubles
// the time between retries, the last one may be half a timeout ago, so a later one is waited for.
bool hasRetriedLately(int socket, const tcp_info& info, Duration hostTimeout) {
  int limit = 0;
  socklen_t length = sizeof limit;
  if (getsockopt(socket, IPPROTO_TCP, kMaxRetryInterval, &limit, &length) == 0) return true;
  const Duration lastRetryAfter = info.tcpi_rto * 1us;
  return lastRetryAfter >= std::min(hostTimeout / 5 * 4, kLongestRetryInterval) &&
         info.tcpi_last_data_sent * 1ms >= kLivenessInterval;
}

}  // namespace

void startProbing(int socket, Duration hostTimeout) {
  const auto probeEvery = std::clamp<Duration>(hostTimeout / 12, 1s, kLongestProbeInterval) / 1s;
  const auto probes = std::clamp<Duration::rep>(hostTimeout / 1s / probeEvery, 2, kMostProbes);
  // The kernel gives up after 15 retries, which at this interval outlast the timeout.
  const auto retryEvery = std::clamp<Duration>(hostTimeout / 10, 1s, kLongestRetryInterval) / 1ms;
  const std::array<std::array<int, 3>, 5> options{{
      {SOL_SOCKET, SO_KEEPALIVE, 1},
      {IPPROTO_TCP, TCP_KEEPIDLE, static_cast<int>(probeEvery)},
      {IPPROTO_TCP, TCP_KEEPINTVL, static_cast<int>(probeEvery)},
      {IPPROTO_TCP, TCP_KEEPCNT, static_cast<int>(probes)},
      {IPPROTO_TCP, kMaxRetryInterval, static_cast<int>(retryEvery)},
  }};
  for (const auto& [level, name, value] : options)
    setsockopt(socket, level, name, &value, sizeof value);
}

bool isHostSilent(int socket, Duration hostTimeout) {
  tcp_info info{};
  socklen_t length = sizeof info;
  if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &info, &length) != 0) return false;
  if (info.tcpi_last_ack_recv * 1ms < hostTimeout) return false;
  // The answer to the latest attempt may be on its way, so it takes two to prove anything.
  return info.tcpi_probes >= 2 ||
         (info.tcpi_retransmits >= 2 && hasRetriedLately(socket, info, hostTimeout));
}

}  // namespace collectives
