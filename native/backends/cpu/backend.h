#pragma once

#include <memory>

#include "core/backend.h"

namespace collectives {

// For ranks of one host, through shared memory.
std::unique_ptr<Backend> createCpuBackend();

}  // namespace collectives
