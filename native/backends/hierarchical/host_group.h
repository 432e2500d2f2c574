#pragma once

#include <memory>
#include <vector>

#include "core/backend.h"
#include "core/call.h"
#include "runtime/waiter.h"
#include "transport/group.h"

namespace collectives::hierarchical {

// The cpu backend, among a communicator's ranks on this host. They have a mesh of their own, since
// the cpu backend passes descriptors, which the TCP links of a job on several hosts cannot.
class HostGroup final : private Group::Observer {
 public:
  // Collective over `whole`. `ranks` are those of this host, and must outlive this, as must
  // `waiter`.
  HostGroup(Group& whole, const std::vector<int>& ranks, Waiter& waiter);
  ~HostGroup() override { group_->leave(); }

  void run(const Call& call);
  Backend& backend() const { return *backend_; }

 private:
  void onMessage(Message::Kind /*kind*/) override { waiter_.wake(); }
  void onDeparture() override {}  // The whole group sees it too.

  const std::vector<int>& ranks_;
  Waiter& waiter_;
  std::unique_ptr<Group> group_;
  const std::unique_ptr<Backend> backend_;
};

}  // namespace collectives::hierarchical
