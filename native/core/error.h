// The exception that native code throws. It reaches a program as a CollectiveError.
#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace collectives {

// These cross to JavaScript as numbers, so ERROR_CODES in lib/common/errors.ts has the same order.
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

// Returns the code as a program sees it, or null for a number past the last code.
const char* nameOf(ErrorCode code);

struct Error : std::exception {
  Error(ErrorCode code, std::string message, std::vector<int> ranks = {})
      : code(code), message(std::move(message)), ranks(std::move(ranks)) {}

  const char* what() const noexcept override { return message.c_str(); }

  ErrorCode code;
  std::string message;
  std::vector<int> ranks;       // those at fault, ascending
  std::optional<int> status;    // a library's raw code
  std::optional<int> observer;  // the rank that saw it, where others might see it differently
};

// An error that fails only the call that threw it. Any other Error fails its communicator for good.
struct Recoverable : Error {
  explicit Recoverable(Error error) : Error(std::move(error)) {}
};

// Says that a library's `function` returned `status`. `meaning` is the library's own description of
// that status, or a hint. The message is also kept for takeFailedCalls.
Error backendError(const std::string& function, int status, const std::string& meaning);

// Returns the messages of backendError since the last call, including those of errors that were
// handled, such as a refusal in a self-check. Only the first few are kept. Any thread may call it.
std::vector<std::string> takeFailedCalls();

// Says that `action` failed, because of the current errno.
Error systemError(ErrorCode code, const std::string& action);

// Converts the exception that is being handled, of whatever type.
Error currentError();

// Gives "rank 3" or "ranks 0-2, 5".
std::string describeRanks(const std::vector<int>& ranks);

}  // namespace collectives
