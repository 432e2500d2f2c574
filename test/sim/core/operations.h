// Collectives and messages, as work for a stream. Making one checks its arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "core/arithmetic.h"
#include "core/device.h"

namespace standin {

enum class CollectiveType : uint8_t {
  AllReduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  AllGather,
  AllToAll
};

struct Collective {
  CollectiveType kind;
  const void* send;
  void* receive;
  size_t count;  // of one rank's block
  Type type;
  ReduceOp op = ReduceOp::None;
  int root = 0;
  bool blockInPlace = false;     // whether a rank's own block may serve as the smaller buffer
  bool needsReceive = false;     // whether a reduce needs `receive` off the root
  bool clobbersReceive = false;  // and writes junk to it
};

struct Transfer {
  bool sending;
  const void* address;
  size_t count;
  Type type;
  int peer;
};

// A collective. It finishes on no rank until every rank has begun it.
Work collectiveWork(Device& device, const std::shared_ptr<Interconnect>& interconnect,
                    const Collective& collective);

// Transfers that progress together. A send finishes only once it has been received.
Work transferWork(Device& device, const std::shared_ptr<Interconnect>& interconnect,
                  const std::vector<Transfer>& transfers);

}  // namespace standin
