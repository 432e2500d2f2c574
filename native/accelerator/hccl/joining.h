// What must hold before ranks enter hcclCommInitRank, where a mistake blocks or disables HCCL.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "accelerator/vendor.h"

namespace collectives::hccl {

// Why HCCL cannot serve ranks placed on these hosts, or nothing if it can.
std::string objectionToLayout(const std::vector<int>& hosts);

// Collective. HCCL_COMM_ID replaces the id of a process's first communicator, so where it is set
// every rank must have the same one, naming rank 0's host. Throws on all ranks otherwise.
void checkCommId(const Meeting& meeting, bool isFirstCommunicator);

// hcclCommInitRank blocks the thread that all communicators share, so two that are made at once
// deadlock if their ranks enter them in different orders. The lowest id goes first everywhere.
class Turnstile {
 public:
  // Collective. Returns once every rank is bound to enter the library for this id and no other,
  // which the caller must do before it next lets another communicator run.
  void pass(const Meeting& meeting, const std::string& id);

 private:
  std::multiset<std::string> waiting_;
  bool promised_ = false;
};

}  // namespace collectives::hccl
