#pragma once

#include <memory>

#include "transport/group.h"
#include "transport/shared_file.h"

namespace collectives {

// Zeroed memory that a group's ranks on one host share.
struct HostMemory {
  // Collective. Gives each rank of this host `bytesPerRank`. A rank that cannot map the memory, as
  // in a container of its own, is left out, and so is one that is alone on its host.
  static HostMemory open(Group& group, size_t bytesPerRank, Waiter& waiter);

  std::unique_ptr<Mapping> mapping;
  std::vector<std::byte*> regions;  // by rank. Null unless both it and this rank have the memory.
};

}  // namespace collectives
