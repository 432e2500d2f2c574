#include "accelerator/unique_id.h"

#include <cstring>

namespace collectives {
namespace {

// Precedes the id, or else the message of the error.
struct Outcome {
  bool failed;
  bool hasStatus;
  ErrorCode code;
  uint8_t padding;
  int status;
};

std::string encode(const Outcome& outcome, const std::string& text) {
  return std::string(reinterpret_cast<const char*>(&outcome), sizeof outcome) + text;
}

std::string attempt(const std::function<std::string()>& make) {
  try {
    return encode({}, make());
  } catch (...) {
    const Error error = currentError();
    return encode({true, error.status.has_value(), error.code, 0, error.status.value_or(0)},
                  error.message);
  }
}

}  // namespace

std::string shareUniqueId(const Meeting& meeting, const std::function<std::string()>& make) {
  const std::string reply = meeting.exchange(meeting.rank == 0 ? attempt(make) : "").at(0);
  std::string text = reply.substr(sizeof(Outcome));
  Outcome outcome;
  std::memcpy(&outcome, reply.data(), sizeof outcome);
  if (!outcome.failed) return text;

  Error error(outcome.code, text, {0});
  if (outcome.hasStatus) error.status = outcome.status;
  throw error;
}

}  // namespace collectives
