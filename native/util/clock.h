#pragma once

#include <chrono>

namespace collectives {

using Clock = std::chrono::steady_clock;
using Duration = Clock::duration;
using Instant = Clock::time_point;
using namespace std::chrono_literals;

// Longer than any job, and short enough to add to an Instant.
constexpr Duration kForever = 24h * 365 * 100;

}  // namespace collectives
