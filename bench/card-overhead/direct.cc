// The baseline: allreduces of one float, called straight from C on a communicator of one rank. For
// each "IN_FLIGHT BATCHES" line that it reads, it prints the microseconds that a call took.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#ifdef BKCL
#include "bkcl.h"
#else
#include "hccl/api.h"
#endif

namespace {

void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "The library returned %d\n", status);
  std::exit(1);
}

#ifdef BKCL
struct Rank {
  Rank() {
    BKCLUniqueId id;
    check(bkcl_get_unique_id(&id));
    check(bkcl_init_rank(&context, 0, 1, &id));
    check(xpu_stream_create(&stream));
    check(xpu_malloc(&data, sizeof(float)));
  }
  void enqueue() const {
    check(bkcl_all_reduce(context, data, data, 1, BKCL_FLOAT, BKCL_ADD, stream));
  }
  void wait() const { check(xpu_wait(stream)); }

  BKCLContext_t context = nullptr;
  XPUStream stream = nullptr;
  void* data = nullptr;
};
#else
struct Rank {
  Rank() {
    uint32_t device = 0;
    uint64_t address = 0;
    hcclUniqueId id;
    check(synInitialize());
    check(synDeviceAcquire(&device, nullptr));
    check(hcclGetUniqueId(&id));
    check(hcclCommInitRank(&comm, 1, id, 0));
    check(synStreamCreateGeneric(&stream, device, 0));
    check(synDeviceMalloc(device, sizeof(float), 0, 0, &address));
    data = reinterpret_cast<void*>(address);
  }
  void enqueue() const { check(hcclAllReduce(data, data, 1, hcclFloat32, hcclSum, comm, stream)); }
  void wait() const { check(synStreamSynchronize(stream)); }

  void* comm = nullptr;
  void* stream = nullptr;
  void* data = nullptr;
};
#endif

}  // namespace

int main() {
  using Clock = std::chrono::steady_clock;
  const Rank rank;
  for (int inFlight = 0, batches = 0; std::cin >> inFlight >> batches;) {
    const auto start = Clock::now();
    for (int batch = 0; batch < batches; ++batch) {
      for (int call = 0; call < inFlight; ++call) rank.enqueue();
      rank.wait();
    }
    const std::chrono::duration<double, std::micro> took = Clock::now() - start;
    std::cout << took.count() / batches / inFlight << std::endl;
  }
}
