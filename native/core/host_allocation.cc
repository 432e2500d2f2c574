#include "core/host_allocation.h"

#include <functional>
#include <map>
#include <mutex>

namespace collectives {
namespace {

struct Registry {
  struct Entry {
    const HostAllocation* identity;
    const std::byte* end;
    std::weak_ptr<HostAllocation> block;
  };

  std::mutex mutex;
  std::map<const std::byte*, Entry, std::greater<>> byAddress;
};

Registry& registry() {
  static auto* instance = new Registry;
  return *instance;
}

}  // namespace

HostAllocation::~HostAllocation() {
  const std::lock_guard lock(registry().mutex);
  // The memory is already free, so a newer block may have taken this address.
  const auto found = registry().byAddress.find(data_);
  if (found != registry().byAddress.end() && found->second.identity == this) {
    registry().byAddress.erase(found);
  }
}

std::shared_ptr<HostAllocation> HostAllocation::add(std::shared_ptr<HostAllocation> block) {
  const std::lock_guard lock(registry().mutex);
  registry().byAddress[block->data_] = {block.get(), block->data_ + block->bytes_, block};
  return block;
}

std::shared_ptr<HostAllocation> HostAllocation::containing(const std::byte* address) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().byAddress.lower_bound(address);
  if (found == registry().byAddress.end() || address >= found->second.end) return nullptr;
  return found->second.block.lock();
}

}  // namespace collectives
