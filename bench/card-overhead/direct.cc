// The baseline: allreduces of one float, called straight from C on one of two ranks. For each
// "IN_FLIGHT BATCHES" line from the driver, it answers with the microseconds that a call took.
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <iostream>
#include <string>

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

constexpr int kRanks = 2;

// Makes the driver's socket this process's standard input and output.
void connectToDriver(const char* path, int rank) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  const int driver = socket(AF_UNIX, SOCK_STREAM, 0);
  if (connect(driver, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    std::perror("No driver");
    std::exit(1);
  }
  dup2(driver, STDIN_FILENO);
  dup2(driver, STDOUT_FILENO);
  std::cout << rank << std::endl;
}

// The driver asks each rank for the bytes of its id, and then sends those of rank 0 to both.
template <typename Id>
void shareId(Id& id) {
  auto* bytes = reinterpret_cast<unsigned char*>(&id);
  std::string request;
  std::cin >> request;
  for (size_t i = 0; i < sizeof id; ++i) std::cout << (i == 0 ? '[' : ',') << int{bytes[i]};
  std::cout << ']' << std::endl;
  for (size_t i = 0; i < sizeof id; ++i) {
    int byte = 0;
    std::cin >> byte;
    bytes[i] = static_cast<unsigned char>(byte);
  }
  std::cout << "true" << std::endl;
}

#ifdef BKCL
struct Rank {
  explicit Rank(int rank) {
    BKCLUniqueId id{};
    check(xpu_set_device(rank));
    if (rank == 0) check(bkcl_get_unique_id(&id));
    shareId(id);
    check(bkcl_init_rank(&context, rank, kRanks, &id));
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
  explicit Rank(int rank) {
    uint32_t device = 0;
    uint64_t address = 0;
    hcclUniqueId id{};
    check(synInitialize());
    check(synDeviceAcquireByModuleId(&device, rank));
    if (rank == 0) check(hcclGetUniqueId(&id));
    shareId(id);
    check(hcclCommInitRank(&comm, kRanks, id, rank));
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

int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  const char* number = std::getenv("RANK");
  if (argc != 2 || !number) {
    std::fputs("Start this with `npm run bench:card-overhead`\n", stderr);
    return 1;
  }
  connectToDriver(argv[1], std::atoi(number));
  const Rank rank(std::atoi(number));
  for (int inFlight = 0, batches = 0; std::cin >> inFlight >> batches;) {
    // An untimed call makes the ranks start together.
    rank.enqueue();
    rank.wait();
    const auto start = Clock::now();
    for (int batch = 0; batch < batches; ++batch) {
      for (int call = 0; call < inFlight; ++call) rank.enqueue();
      rank.wait();
    }
    const std::chrono::duration<double, std::micro> took = Clock::now() - start;
    std::cout << took.count() / batches / inFlight << std::endl;
  }
}
