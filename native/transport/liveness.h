// How a rank finds out that a peer's host has been silent for the host timeout.
//
// Only the peer's kernel has to answer, so a rank that is stopped is not reported. That rules out
// TCP_USER_TIMEOUT, which also ends a connection whose peer answers but has stopped reading.
#pragma once

#include "util/clock.h"

namespace collectives {

constexpr Duration kLivenessInterval = 1s;

// Has the kernel probe a TCP socket while it is idle, and end it soon after the timeout.
void startProbing(int socket, Duration hostTimeout);

// Call this every kLivenessInterval, since the kernel itself retries unanswered data for many
// minutes. It returns false for a socket that is not TCP.
bool isHostSilent(int socket, Duration hostTimeout);

}  // namespace collectives
