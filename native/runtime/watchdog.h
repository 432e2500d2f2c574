// The one thread that keeps every queue's deadlines, since a queue's own may be stuck in a library.
#pragma once

#include <memory>

#include "util/clock.h"

namespace collectives {

class Watched {
 public:
  virtual ~Watched() = default;
  virtual void inspect() = 0;
};

// Has `watched` inspected at `when`, in place of any earlier request.
void inspectAt(const std::shared_ptr<Watched>& watched, Instant when);

void stopInspecting(const Watched& watched);

}  // namespace collectives
