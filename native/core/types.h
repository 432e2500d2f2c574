// The dtypes, reduction ops and kinds of call, each with one table of its properties.
//
// They cross to JavaScript as numbers, so lib/common/dtypes.ts and lib/addon/packed-args.ts list
// them in the same order. test/native/enums.test.ts fails if the two sides differ.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>

namespace collectives {

// Each table has one row for each enumerator, and is indexed by it.
template <typename Row, size_t kRows>
constexpr bool isInEnumOrder(const Row (&table)[kRows]) {
  for (size_t index = 0; index < kRows; ++index) {
    if (static_cast<size_t>(table[index].value) != index) return false;
  }
  return true;
}

enum class DType : uint8_t {
  Int8,
  Uint8,
  Int16,
  Uint16,
  Int32,
  Uint32,
  Int64,
  Uint64,
  Float16,
  Bfloat16,
  Float32,
  Float64,
};

enum class NumberKind : uint8_t { Signed, Unsigned, Float };

struct DTypeInfo {
  DType value;
  const char* name;
  NumberKind kind;
  uint8_t bytes;
  uint8_t significandBits = 0;  // of a float, with the hidden bit
};

inline constexpr DTypeInfo kDTypes[] = {
    {DType::Int8, "int8", NumberKind::Signed, 1},
    {DType::Uint8, "uint8", NumberKind::Unsigned, 1},
    {DType::Int16, "int16", NumberKind::Signed, 2},
    {DType::Uint16, "uint16", NumberKind::Unsigned, 2},
    {DType::Int32, "int32", NumberKind::Signed, 4},
    {DType::Uint32, "uint32", NumberKind::Unsigned, 4},
    {DType::Int64, "int64", NumberKind::Signed, 8},
    {DType::Uint64, "uint64", NumberKind::Unsigned, 8},
    {DType::Float16, "float16", NumberKind::Float, 2, 11},
    {DType::Bfloat16, "bfloat16", NumberKind::Float, 2, 8},
    {DType::Float32, "float32", NumberKind::Float, 4, 24},
    {DType::Float64, "float64", NumberKind::Float, 8, 53},
};
static_assert(isInEnumOrder(kDTypes));
constexpr size_t kDTypeCount = std::size(kDTypes);

constexpr const DTypeInfo& infoOf(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr const char* nameOf(DType dtype) { return infoOf(dtype).name; }
constexpr size_t sizeOf(DType dtype) { return infoOf(dtype).bytes; }
constexpr bool isFloat(DType dtype) { return infoOf(dtype).kind == NumberKind::Float; }

// Returns the number of elements in `bytes`. A division would show in the time of a short call.
constexpr size_t countOf(DType dtype, size_t bytes) {
  return bytes >> __builtin_ctzl(sizeOf(dtype));
}

enum class ReduceOp : uint8_t { Sum, Prod, Max, Min, Avg, And, Or, Xor };

struct ReduceOpInfo {
  ReduceOp value;
  const char* name;
};

inline constexpr ReduceOpInfo kReduceOps[] = {
    {ReduceOp::Sum, "sum"}, {ReduceOp::Prod, "prod"}, {ReduceOp::Max, "max"},
    {ReduceOp::Min, "min"}, {ReduceOp::Avg, "avg"},   {ReduceOp::And, "and"},
    {ReduceOp::Or, "or"},   {ReduceOp::Xor, "xor"},
};
static_assert(isInEnumOrder(kReduceOps));
constexpr size_t kReduceOpCount = std::size(kReduceOps);

constexpr const char* nameOf(ReduceOp op) { return kReduceOps[static_cast<size_t>(op)].name; }

constexpr bool isBitwise(ReduceOp op) { return op >= ReduceOp::And; }

// Every kind of call. All but the last two take a turn in a communicator's order.
enum class CollectiveType : uint8_t {
  Allreduce,
  Reduce,
  ReduceScatter,
  Broadcast,
  Allgather,
  Gather,
  Scatter,
  Alltoall,
  Barrier,
  Send,
  Recv,
  BroadcastObject,
  AllgatherObject,
  Split,
  Scan,
  ExclusiveScan,
  Alltoallv,
  SendObject,
  RecvObject,
};

// Which ranks send what to whom in a collective. Its arrays consist of equal blocks: either one, or
// one for each rank. The backends work from this, and so need little code for each collective.
struct CollectiveShape {
  bool fromRoot = false;             // only the root is a source
  bool toRoot = false;               // only the root is a destination
  bool blockPerDestination = false;  // the input has a block for each rank
  bool blockPerSource = false;       // the output has a block from each rank

  bool isSource(int rank, int root) const { return !fromRoot || rank == root; }
  bool isDestination(int rank, int root) const { return !toRoot || rank == root; }
  size_t inputBlocks(int ranks) const { return blockPerDestination ? ranks : 1; }
  size_t outputBlocks(int ranks) const { return blockPerSource ? ranks : 1; }
  // The call's `data` is its input, except in a scatter.
  size_t dataBlocks(int ranks) const { return fromRoot ? 1 : inputBlocks(ranks); }
  size_t maxBlocks(int ranks) const { return blockPerDestination || blockPerSource ? ranks : 1; }
};

// What a call does with the program's arrays.
enum class ArrayUse : uint8_t { None, Moves, Reduces };

struct CollectiveInfo {
  CollectiveType value;
  const char* name;
  ArrayUse arrays;
  CollectiveShape shape;  // {fromRoot, toRoot, blockPerDestination, blockPerSource}
};

inline constexpr CollectiveInfo kCollectives[] = {
    {CollectiveType::Allreduce, "allreduce", ArrayUse::Reduces, {}},
    {CollectiveType::Reduce, "reduce", ArrayUse::Reduces, {false, true, false, false}},
    {CollectiveType::ReduceScatter,
     "reduceScatter",
     ArrayUse::Reduces,
     {false, false, true, false}},
    {CollectiveType::Broadcast, "broadcast", ArrayUse::Moves, {true, false, false, false}},
    {CollectiveType::Allgather, "allgather", ArrayUse::Moves, {false, false, false, true}},
    {CollectiveType::Gather, "gather", ArrayUse::Moves, {false, true, false, true}},
    {CollectiveType::Scatter, "scatter", ArrayUse::Moves, {true, false, true, false}},
    {CollectiveType::Alltoall, "alltoall", ArrayUse::Moves, {false, false, true, true}},
    {CollectiveType::Barrier, "barrier", ArrayUse::None, {}},
    {CollectiveType::Send, "send", ArrayUse::Moves, {}},
    {CollectiveType::Recv, "recv", ArrayUse::Moves, {}},
    {CollectiveType::BroadcastObject,
     "broadcastObject",
     ArrayUse::None,
     {true, false, false, false}},
    {CollectiveType::AllgatherObject, "allgatherObject", ArrayUse::None, {}},
    {CollectiveType::Split, "split", ArrayUse::None, {}},
    {CollectiveType::Scan, "scan", ArrayUse::Reduces, {}},
    {CollectiveType::ExclusiveScan, "exclusiveScan", ArrayUse::Reduces, {}},
    {CollectiveType::Alltoallv, "alltoallv", ArrayUse::Moves, {}},
    {CollectiveType::SendObject, "sendObject", ArrayUse::None, {}},
    {CollectiveType::RecvObject, "recvObject", ArrayUse::None, {}},
};
static_assert(isInEnumOrder(kCollectives));
constexpr size_t kCollectiveTypeCount = std::size(kCollectives);

constexpr const CollectiveInfo& infoOf(CollectiveType collective) {
  return kCollectives[static_cast<size_t>(collective)];
}
constexpr const char* nameOf(CollectiveType collective) { return infoOf(collective).name; }
// Returns the name under which programs make the call.
constexpr const char* methodOf(CollectiveType collective) {
  return nameOf(collective == CollectiveType::ExclusiveScan ? CollectiveType::Scan : collective);
}
constexpr CollectiveShape shapeOf(CollectiveType collective) { return infoOf(collective).shape; }
constexpr bool reduces(CollectiveType collective) {
  return infoOf(collective).arrays == ArrayUse::Reduces;
}
constexpr bool isScan(CollectiveType collective) {
  return collective == CollectiveType::Scan || collective == CollectiveType::ExclusiveScan;
}
// Returns how many ranks' inputs, from rank 0 on, make up this rank's result in a scan.
constexpr size_t prefixLength(CollectiveType scan, int rank) {
  return rank + (scan == CollectiveType::Scan ? 1 : 0);
}
constexpr bool isP2p(CollectiveType collective) {
  return collective == CollectiveType::Send || collective == CollectiveType::Recv;
}

}  // namespace collectives
