#pragma once

#include <memory>

#include "backends/ccl/vendor.h"

namespace collectives {

// Returns the collectives of a communicator with one rank, each of which is a copy within the card.
// They need nothing from the vendor's collective library, which on some hosts cannot start.
std::unique_ptr<Collectives> createSingleRankCollectives(Device& device);

}  // namespace collectives
