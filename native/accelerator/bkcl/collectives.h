// One BKCL communicator.
#pragma once

#include <memory>

#include "accelerator/bkcl/card.h"
#include "accelerator/vendor.h"

namespace collectives::bkcl {

// Collective. The calling thread becomes the communicator's own.
std::unique_ptr<Collectives> openCommunicator(const KunlunCard& card, const Meeting& meeting);

}  // namespace collectives::bkcl
