#include "backends/ccl/unique_id.h"

#include "transport/wire.h"

namespace collectives {
namespace {

// Whether `make` succeeded, and then the id or the error.
std::string attempt(const std::function<std::string()>& make) {
  try {
    return Writer().put(true).putText(make()).take();
  } catch (...) {
    Error error = currentError();
    error.ranks = {0};
    return Writer().put(false).putError(error).take();
  }
}

}  // namespace

std::string shareUniqueId(const ConnectInfo& info, const std::function<std::string()>& make) {
  const std::string reply = info.allgather(info.rank == 0 ? attempt(make) : "").at(0);
  Reader reader(reply);
  if (!reader.get<bool>()) throw reader.getError();
  return reader.getText();
}

}  // namespace collectives
