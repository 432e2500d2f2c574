#pragma once

#include <memory>
#include <string>

#include "util/file_descriptor.h"

namespace collectives {

// Listens on an abstract Unix socket, and gives a report to each process of this user that
// connects. It reads nothing from them. One thread serves all such sockets of the process, so a
// rank answers whatever its JavaScript is doing.
class StatusServer {
 public:
  class Source {
   public:
    virtual ~Source() = default;
    virtual std::string report() = 0;
  };

  StatusServer(const std::string& name, std::weak_ptr<Source> source);
  StatusServer(const StatusServer&) = delete;
  StatusServer& operator=(const StatusServer&) = delete;
  ~StatusServer();

 private:
  FileDescriptor socket_;
};

}  // namespace collectives
