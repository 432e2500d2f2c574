#include "core/error.h"

#include <cerrno>
#include <mutex>
#include <new>
#include <system_error>

#include "util/log.h"
#include "util/shared_library.h"

namespace collectives {

const char* nameOf(ErrorCode code) {
  switch (code) {
    case ErrorCode::InvalidArgument:
      return "ERR_INVALID_ARGUMENT";
    case ErrorCode::OutOfMemory:
      return "ERR_OUT_OF_MEMORY";
    case ErrorCode::Mismatch:
      return "ERR_MISMATCH";
    case ErrorCode::PeerLost:
      return "ERR_PEER_LOST";
    case ErrorCode::Timeout:
      return "ERR_TIMEOUT";
    case ErrorCode::Aborted:
      return "ERR_ABORTED";
    case ErrorCode::Backend:
      return "ERR_BACKEND";
    case ErrorCode::Closed:
      return "ERR_CLOSED";
    case ErrorCode::Unavailable:
      return "ERR_UNAVAILABLE";
    case ErrorCode::Rendezvous:
      return "ERR_RENDEZVOUS";
  }
  return nullptr;
}

namespace {

// The earliest failures are kept, since the later ones are often their consequences.
constexpr size_t kMaxFailedCalls = 64;

struct FailedCalls {
  std::mutex mutex;
  std::vector<std::string> messages;
};

// This is never destroyed, because a library's thread may fail while the process exits.
FailedCalls& failedCalls() {
  static auto* const calls = new FailedCalls;
  return *calls;
}

}  // namespace

Error backendError(const std::string& function, int status, const std::string& meaning) {
  Error error(ErrorCode::Backend, function + " returned " + std::to_string(status) +
                                      (meaning.empty() ? "" : " (" + meaning + ")"));
  error.status = status;
  debugLog(error.message);
  FailedCalls& calls = failedCalls();
  const std::lock_guard lock(calls.mutex);
  if (calls.messages.size() < kMaxFailedCalls) calls.messages.push_back(error.message);
  return error;
}

std::vector<std::string> takeFailedCalls() {
  FailedCalls& calls = failedCalls();
  const std::lock_guard lock(calls.mutex);
  return std::exchange(calls.messages, {});
}

namespace {

const char* adviceFor(int cause) {
  switch (cause) {
    case EMFILE:
      return ". Raise the limit on open files (ulimit -n)";
    case ENFILE:
      return ". Raise the host's limit on open files (fs.file-max)";
    case EFBIG:
      return ". Raise the limit on the size of files (ulimit -f), which covers shared memory too";
    case ENOMEM:
      return ". Free some, or raise the limit on address space (ulimit -v) or on mappings "
             "(vm.max_map_count)";
    default:
      return "";
  }
}

}  // namespace

Error systemError(ErrorCode code, const std::string& action) {
  const int cause = errno;
  return {code,
          "Could not " + action + ": " + std::generic_category().message(cause) + adviceFor(cause)};
}

Error currentError() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const LoadError& error) {
    return {ErrorCode::Unavailable, error.what()};
  } catch (const std::bad_alloc&) {
    return {ErrorCode::OutOfMemory, "The host is out of memory. Free some, or use smaller arrays"};
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::resource_unavailable_try_again) {
      return {ErrorCode::Backend, error.what()};
    }
    return {ErrorCode::OutOfMemory,
            "Could not start a thread. Raise the limit on processes (ulimit -u, or the "
            "container's) or on address space (ulimit -v)"};
  } catch (const std::exception& error) {
    return {ErrorCode::Backend, error.what()};
  } catch (...) {
    return {ErrorCode::Backend, "A library threw an exception of an unknown type"};
  }
}

std::string describeRanks(const std::vector<int>& ranks) {
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0; first < ranks.size();) {
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    if (last == first + 1) last = first;
    text += (first == 0 ? "" : ", ") + std::to_string(ranks[first]);
    if (last > first) text += "-" + std::to_string(ranks[last]);
    first = last + 1;
  }
  return text;
}

}  // namespace collectives
