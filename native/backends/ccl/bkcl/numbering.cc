#include "backends/ccl/bkcl/numbering.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace collectives::bkcl {
namespace {

// XRE 5 reads the attribute from the current device, whichever it is asked about.
std::string busIdOf(const Sdk& sdk, int number) {
  sdk.checkRuntime("xpu_set_device", sdk.setDevice(number));
  uint64_t packed = 0;
  sdk.checkRuntime("xpu_device_get_attr", sdk.deviceAttribute(&packed, sdk.pciAddress, number));
  const auto bits = static_cast<uint32_t>(packed);
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", bits >> 16, bits >> 8 & 0xff,
                bits >> 3 & 0x1f, bits & 7);
  return text.data();
}

// Asking about a card makes a context on it. So the nearest numbers come first, and card 0, where
// every rank's would pile up, comes last.
std::vector<int> searchOrder(const Sdk& sdk, int expected) {
  int count = 0;
  sdk.checkRuntime("xpu_device_count", sdk.deviceCount(&count));
  std::vector<int> numbers(std::max(count, 0));
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto cost = [&](int number) { return std::pair(number == 0, std::abs(number - expected)); };
  std::stable_sort(numbers.begin(), numbers.end(), [&](int a, int b) { return cost(a) < cost(b); });
  return numbers;
}

}  // namespace

int runtimeNumberOf(const Sdk& sdk, const CardId& card) {
  const bool canCheck =
      !card.busId.empty() && sdk.pciAddress.known != 0 && sdk.deviceCount != nullptr;
  if (!canCheck || busIdOf(sdk, card.number) == card.busId) return card.number;

  std::string seen;
  for (const int number : searchOrder(sdk, card.number)) {
    const std::string busId = busIdOf(sdk, number);
    if (busId == card.busId) return number;
    seen += (seen.empty() ? "" : ", ") + busId;
  }
  throw Error(ErrorCode::Unavailable,
              "The XPU runtime has no card at PCI address " + card.busId + ", only at " + seen +
                  ". If CUDA_DEVICE_ORDER is set, the variables that hide cards do not count as "
                  "the smi tool does: unset it, or them. To take the runtime's card " +
                  std::to_string(card.number) +
                  " all the same, set COLLECTIVES_SKIP_HOST_CHECKS=1");
}

}  // namespace collectives::bkcl
