// backends/ has the engines that move and reduce arrays: cpu/ for shared memory, and ccl/ for every
// library. This file is how the binding finds one by name, on the JavaScript thread.
//
// lib/vendors/registry.ts has the same names, with what TypeScript needs to know of each.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/backend.h"

namespace collectives {

struct BackendSpec {
  std::string name;
  // The paths of the libraries to load. For the mock, the backend whose limits it copies, if any.
  std::vector<std::string> libraries;
  int deviceNumber = 0;  // as the library numbers its cards
  std::string busId;     // the card's PCI address, if it is known
  std::string cardKey;   // what tells the card from the others of its host
  bool check = true;
  bool reproducible = false;
};

std::vector<std::string> backendNames();

// These load the backend's libraries. They throw ErrorCode::InvalidArgument for an unknown name.
std::unique_ptr<Backend> createBackend(const BackendSpec& spec);
std::string libraryVersion(const std::string& name, const std::vector<std::string>& libraries);

}  // namespace collectives
