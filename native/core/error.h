// The one exception that native code throws. It becomes a CollectiveError.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace collectives {

// In the order of ERROR_CODES in lib/common/errors.ts.
enum class ErrorCode : uint8_t {
  InvalidArgument,
  OutOfMemory,
  Mismatch,
  PeerLost,
  Timeout,
  Aborted,
  Backend,
  Closed,
  Unavailable,
  Rendezvous,
};

struct Error : std::exception {
  Error(ErrorCode code, std::string message, std::vector<int> ranks = {})
      : code(code), message(std::move(message)), ranks(std::move(ranks)) {}

  const char* what() const noexcept override { return message.c_str(); }

  ErrorCode code;
  std::string message;
  std::vector<int> ranks;     // those at fault, ascending
  std::optional<int> status;  // a library's raw code
};

// A library's `function` returned `status`. `meaning` is the library's word on it, or a hint.
Error backendError(const std::string& function, int status, const std::string& meaning);

// The system call behind `action` failed with the current errno.
Error systemError(ErrorCode code, const std::string& action);

// The exception being handled, as an Error.
Error currentError();

// "rank 3" or "ranks 0-2, 5".
std::string describeRanks(const std::vector<int>& ranks);

}  // namespace collectives
