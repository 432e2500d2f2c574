// The part of MPI that we call, in whichever ABI the user's library has.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "core/types.h"
#include "util/shared_library.h"

namespace collectives::mpi {

// A communicator, group, datatype, op, request or error handler: a pointer in Open MPI and an int
// in MPICH. On x86-64 and arm64 either fills one register or stack slot and an int is its low half,
// so one signature serves both, provided that a handle is zero before the library writes to it.
using Handle = uintptr_t;

// What the ABIs disagree on.
struct Abi {
  Handle world;
  Handle self;
  Handle errorsReturn;
  void* inPlace;
  void* statusIgnore;
  std::map<DType, Handle> dtypes;  // those that MPI has
  std::map<ReduceOp, Handle> ops;
  // Whether releases in wide use are known to get this pair wrong.
  bool (*miscomputes)(DType dtype, ReduceOp op);
  // Whether MPI_Finalize returns though a peer goes on probing for a while.
  bool allowsIdleProbes;
  bool hangsInAllgatherv;
};

template <typename Key>
Handle handleIn(const std::map<Key, Handle>& handles, Key key) {
  const auto found = handles.find(key);
  return found == handles.end() ? 0 : found->second;
}

// Throws ErrorCode::Backend for `status`, in the library's words.
[[noreturn]] void throwStatus(const SharedLibrary& library, const char* function, int status);

// One of the library's functions. Calling it throws unless it succeeds.
template <typename... Parameters>
class Function {
 public:
  Function(const SharedLibrary& library, const char* name)
      : library_(library), name_(name), call_(library.required<int (*)(Parameters...)>(name)) {}

  void operator()(Parameters... arguments) const {
    if (const int status = call_(arguments...)) throwStatus(library_, name_, status);
  }

  // Ignores the status, for places where nothing could be done about a failure.
  void attempt(Parameters... arguments) const noexcept { call_(arguments...); }

 private:
  const SharedLibrary& library_;
  const char* name_;
  int (*call_)(Parameters...);
};

// Loading a library does not start it. Throws ErrorCode::Unavailable for an unknown ABI.
struct Api {
  explicit Api(const std::string& path);
  Api(const Api&) = delete;
  Api& operator=(const Api&) = delete;

  // These return zero where MPI has no such dtype or op.
  Handle of(DType dtype) const { return handleIn(abi.dtypes, dtype); }
  Handle of(ReduceOp op) const { return handleIn(abi.ops, op); }

  const SharedLibrary library;
  const std::string version;
  const Abi abi;

  Function<int*> initialized{library, "MPI_Initialized"};
  Function<int*> finalized{library, "MPI_Finalized"};
  Function<int*> queryThread{library, "MPI_Query_thread"};
  Function<int*, char***, int, int*> initThread{library, "MPI_Init_thread"};
  Function<> finalize{library, "MPI_Finalize"};

  Function<Handle, int*> commRank{library, "MPI_Comm_rank"};
  Function<Handle, int*> commSize{library, "MPI_Comm_size"};
  Function<Handle, Handle> commSetErrhandler{library, "MPI_Comm_set_errhandler"};
  Function<Handle, Handle*> commGroup{library, "MPI_Comm_group"};
  Function<Handle, int, const int*, Handle*> groupIncl{library, "MPI_Group_incl"};
  Function<Handle*> groupFree{library, "MPI_Group_free"};
  Function<Handle, Handle, int, Handle*> commCreateGroup{library, "MPI_Comm_create_group"};
  Function<Handle*> commFree{library, "MPI_Comm_free"};

  using CopyAttribute = int (*)(Handle, int, void*, void*, void*, int*);
  using DeleteAttribute = int (*)(Handle, int, void*, void*);
  Function<CopyAttribute, DeleteAttribute, int*, void*> commCreateKeyval{library,
                                                                         "MPI_Comm_create_keyval"};
  Function<Handle, int, void*> commSetAttr{library, "MPI_Comm_set_attr"};

  using Reduction = Function<const void*, void*, int, Handle, Handle, Handle, Handle*>;
  using Exchange = Function<const void*, int, Handle, void*, int, Handle, Handle, Handle*>;
  Reduction iallreduce{library, "MPI_Iallreduce"};
  Reduction ireduceScatterBlock{library, "MPI_Ireduce_scatter_block"};
  Function<const void*, void*, int, Handle, Handle, int, Handle, Handle*> ireduce{library,
                                                                                  "MPI_Ireduce"};
  Function<void*, int, Handle, int, Handle, Handle*> ibcast{library, "MPI_Ibcast"};
  Exchange iallgather{library, "MPI_Iallgather"};
  Exchange ialltoall{library, "MPI_Ialltoall"};
  using Counts = const int*;
  Function<const void*, void*, Counts, Handle, Handle, Handle, Handle*> ireduceScatter{
      library, "MPI_Ireduce_scatter"};
  Function<const void*, int, Handle, void*, Counts, Counts, Handle, Handle, Handle*> iallgatherv{
      library, "MPI_Iallgatherv"};
  Function<const void*, Counts, Counts, Handle, void*, Counts, Counts, Handle, Handle, Handle*>
      ialltoallv{library, "MPI_Ialltoallv"};
  Function<const void*, int, Handle, int, int, Handle, Handle*> isend{library, "MPI_Isend"};
  Function<void*, int, Handle, int, int, Handle, Handle*> irecv{library, "MPI_Irecv"};
  Function<int, int, Handle, int*, void*> iprobe{library, "MPI_Iprobe"};
  Function<Handle*, int*, void*> test{library, "MPI_Test"};
};

}  // namespace collectives::mpi
