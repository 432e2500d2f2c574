#include "transport/shared_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <map>
#include <mutex>
#include <string>

#include "core/error.h"
#include "util/sizes.h"

namespace collectives {
namespace {

constexpr unsigned kCloseOnExec = 1;  // MFD_CLOEXEC, which glibc names only from 2.27
// A signal undoes a whole fallocate, so a long one might never finish.
constexpr size_t kCommitStep = 2 * kMiB;
constexpr size_t kMinCheckedBytes = 32 * kMiB;

// Returns the value that this process already has for a file, or else the result of `make`.
template <typename Value, typename Make>
std::shared_ptr<Value> onePerFile(const FileDescriptor& file, Make make) {
  static auto* mutex = new std::mutex;
  static auto* known = new std::map<ino_t, std::weak_ptr<Value>>;
  struct stat status {};
  if (fstat(file.get(), &status) != 0) throw systemError(ErrorCode::OutOfMemory, "share memory");

  const std::lock_guard lock(*mutex);
  for (auto entry = known->begin(); entry != known->end();) {
    entry = entry->second.expired() ? known->erase(entry) : std::next(entry);
  }
  std::shared_ptr<Value> value = (*known)[status.st_ino].lock();
  if (!value) (*known)[status.st_ino] = value = make();
  return value;
}

}  // namespace

size_t pageBytes() {
  static const size_t bytes = sysconf(_SC_PAGESIZE);
  return bytes;
}

SharedFile createFile(const std::string& name) {
  FileDescriptor file(static_cast<int>(syscall(SYS_memfd_create, name.c_str(), kCloseOnExec)));
  if (!file) throw systemError(ErrorCode::OutOfMemory, "create shared memory");
  return std::make_shared<FileDescriptor>(std::move(file));
}

SharedFile intern(SharedFile file) {
  return onePerFile<const FileDescriptor>(*file, [&] { return file; });
}

void requireAvailable(size_t bytes) {
  // Asking the kernel is slow, so small requests are checked only once they have added up.
  static std::atomic<size_t> unchecked{0};
  if ((unchecked += bytes) < kMinCheckedBytes) return;
  unchecked = 0;
  bytes = std::max(bytes, kMinCheckedBytes);
  std::ifstream meminfo("/proc/meminfo");
  for (std::string word; meminfo >> word;) {
    size_t kibibytes = 0;
    if (word == "MemAvailable:" && meminfo >> kibibytes && bytes > kibibytes * kKiB) {
      throw Error(ErrorCode::OutOfMemory, "Could not allocate " + std::to_string(bytes / kMiB) +
                                              " MiB: this host has " +
                                              std::to_string(kibibytes / kKiB) + " MiB available");
    }
  }
}

void commit(const FileDescriptor& file, uint64_t offset, size_t bytes) {
  for (size_t done = 0; done < bytes;) {
    const size_t step = std::min(kCommitStep, bytes - done);
    if (fallocate(file.get(), 0, offset + done, step) == 0) {
      done += step;
    } else if (errno != EINTR) {
      const int cause = errno;
      discard(file, offset, done);
      errno = cause;
      throw systemError(ErrorCode::OutOfMemory,
                        "allocate " + std::to_string(bytes) + " bytes of shared memory");
    }
  }
}

void discard(const FileDescriptor& file, uint64_t offset, size_t bytes) noexcept {
  fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, bytes);
}

Mapping::Mapping(const FileDescriptor& file, uint64_t offset, size_t bytes)
    : data_(static_cast<std::byte*>(
          mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), offset))),
      bytes_(bytes) {
  if (data_ == MAP_FAILED) throw systemError(ErrorCode::OutOfMemory, "map shared memory");
}

Mapping::~Mapping() { munmap(data_, bytes_); }

std::shared_ptr<Mapping> Mapping::whole(const FileDescriptor& file, size_t bytes) {
  return onePerFile<Mapping>(file, [&] { return std::make_shared<Mapping>(file, 0, bytes); });
}

}  // namespace collectives
