#include "backends/ccl/bkcl/vendor.h"

#include "backends/ccl/bkcl/collectives.h"
#include "backends/ccl/bkcl/device.h"
#include "backends/ccl/bkcl/numbering.h"
#include "backends/ccl/bkcl/sdk.h"
#include "util/signal_guard.h"

namespace collectives {
namespace bkcl {
namespace {

class BkclVendor final : public Vendor {
 public:
  explicit BkclVendor(const std::vector<std::string>& libraries) : sdk_(libraries) {}

  Traits traits() const override {
    Traits traits;
    traits.word = DType::Float32;  // the only dtype that every release has
    traits.maxCount = INT32_MAX;   // how wide a count is inside the library is not public
    traits.reduceNeedsOutput = true;
    // A card has few hardware queues, and a group of sends may belong to the whole process.
    traits.sharesQueues = true;
    return traits;
  }

  // BKCL has no call that gives its own version, so this is the runtime's.
  std::string version() const override {
    if (sdk_.runtimeVersion == nullptr) return "XPU runtime of unknown version";
    uint32_t major = 0;
    uint32_t minor = 0;
    sdk_.checkRuntime("xpu_get_runtime_version", sdk_.runtimeVersion(&major, &minor));
    return "XPU runtime " + std::to_string(major) + "." + std::to_string(minor);
  }

  // Cards are shared, not acquired, so there is nothing to adopt or to give back.
  std::shared_ptr<Device> openDevice(const CardId& card) override {
    const SignalGuard guard;
    auto device = std::make_shared<KunlunDevice>(sdk_, runtimeNumberOf(sdk_, card));
    device->bindThread();
    return device;
  }

  std::unique_ptr<Collectives> connect(const ConnectInfo& info) override {
    const SignalGuard guard;
    return openCommunicator(static_cast<KunlunDevice&>(*info.device), info);
  }

 private:
  const Sdk sdk_;
};

}  // namespace
}  // namespace bkcl

Vendor& loadBkcl(const std::vector<std::string>& libraries) {
  static Vendor* const vendor = new bkcl::BkclVendor(libraries);
  return *vendor;
}

}  // namespace collectives
