#include "backends/ccl/mpi/api.h"

#include <algorithm>
#include <sstream>
#include <utility>
#include <vector>

#include "core/error.h"

namespace collectives::mpi {
namespace {

// The largest MPI_MAX_LIBRARY_VERSION_STRING of any ABI, and more than any error takes.
constexpr size_t kTextBytes = 8192;

#if (defined(__x86_64__) || defined(__aarch64__)) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
constexpr bool kIntPassesAsHandle = true;
#else
constexpr bool kIntPassesAsHandle = false;
#endif

void* sentinel(intptr_t value) {
  return reinterpret_cast<void*>(value);  // NOLINT(performance-no-int-to-ptr): mpi.h does so too
}

Abi openMpiAbi(const SharedLibrary& library) {
  const auto handle = [&](const std::string& name) {
    return library.required<Handle>(("ompi_mpi_" + name).c_str());
  };
  Abi abi{};
  abi.world = handle("comm_world");
  abi.self = handle("comm_self");
  abi.errorsReturn = handle("errors_return");
  abi.inPlace = sentinel(1);
  abi.statusIgnore = nullptr;
  abi.dtypes = {
      {DType::Int8, handle("int8_t")},   {DType::Uint8, handle("uint8_t")},
      {DType::Int16, handle("int16_t")}, {DType::Uint16, handle("uint16_t")},
      {DType::Int32, handle("int32_t")}, {DType::Uint32, handle("uint32_t")},
      {DType::Int64, handle("int64_t")}, {DType::Uint64, handle("uint64_t")},
      {DType::Float32, handle("float")}, {DType::Float64, handle("double")},
  };
  abi.ops = {
      {ReduceOp::Sum, handle("op_sum")},  {ReduceOp::Prod, handle("op_prod")},
      {ReduceOp::Max, handle("op_max")},  {ReduceOp::Min, handle("op_min")},
      {ReduceOp::And, handle("op_band")}, {ReduceOp::Or, handle("op_bor")},
      {ReduceOp::Xor, handle("op_bxor")},
  };
  // Its AVX sums of narrow integers saturate (open-mpi/ompi#8045).
  abi.miscomputes = [](DType dtype, ReduceOp op) {
    return op == ReduceOp::Sum && sizeOf(dtype) <= 2;
  };
  abi.allowsIdleProbes = true;
  return abi;
}

std::pair<int, int> standardVersionOf(const SharedLibrary& library) {
  std::pair<int, int> version;
  if (auto get = library.optional<int (*)(int*, int*)>("MPI_Get_version"))
    get(&version.first, &version.second);
  return version;
}

Abi mpichAbi(const SharedLibrary& library, const std::string& version) {
  Abi abi{};
  abi.world = 0x44000000;
  abi.self = 0x44000001;
  abi.errorsReturn = 0x54000001;
  abi.inPlace = sentinel(-1);
  abi.statusIgnore = sentinel(1);
  abi.dtypes = {
      {DType::Int8, 0x4c000137},    {DType::Uint8, 0x4c00013b},  {DType::Int16, 0x4c000238},
      {DType::Uint16, 0x4c00023c},  {DType::Int32, 0x4c000439},  {DType::Uint32, 0x4c00043d},
      {DType::Int64, 0x4c00083a},   {DType::Uint64, 0x4c00083e}, {DType::Float32, 0x4c00040a},
      {DType::Float64, 0x4c00080b},
  };
  abi.ops = {
      {ReduceOp::Sum, 0x58000003}, {ReduceOp::Prod, 0x58000004}, {ReduceOp::Max, 0x58000001},
      {ReduceOp::Min, 0x58000002}, {ReduceOp::And, 0x58000006},  {ReduceOp::Or, 0x58000008},
      {ReduceOp::Xor, 0x5800000a},
  };
  // Version 4.0 compares unsigned integers as signed (pmodels/mpich#6083).
  abi.miscomputes = [](DType dtype, ReduceOp op) {
    return (op == ReduceOp::Max || op == ReduceOp::Min) &&
           infoOf(dtype).kind == NumberKind::Unsigned;
  };
  // Before MPICH 4.2, which is the first of MPI 4.1, a rank whose peers have answered its
  // disconnect over UCX stops answering theirs.
  abi.allowsIdleProbes = standardVersionOf(library) >= std::pair{4, 1};
  // Version 2021.17 may never finish it with long, uneven pieces on three or more ranks.
  abi.hangsInAllgatherv = version.rfind("Intel(R) MPI", 0) == 0;
  return abi;
}

// The first clause of the library's description of itself, with single spaces.
std::string versionOf(const SharedLibrary& library) {
  std::vector<char> text(kTextBytes);
  int length = 0;
  library.required<int (*)(char*, int*)>("MPI_Get_library_version")(text.data(), &length);
  const std::string description(text.begin(), std::find(text.begin(), text.end(), '\0'));
  std::istringstream words(description.substr(0, description.find_first_of(",\n")));
  std::string version;
  for (std::string word; words >> word;) {
    if (word != "Version:") version += (version.empty() ? "" : " ") + word;
  }
  return version;
}

// MPICH 5 has one library for the standard ABI and one for its own, under the same description. In
// the second, MPI_Abi_get_version gives -1.
bool hasStandardAbi(const SharedLibrary& library) {
  int major = -1;
  int minor = -1;
  if (auto get = library.optional<int (*)(int*, int*)>("MPI_Abi_get_version")) get(&major, &minor);
  return major >= 0;
}

// Only the start counts, because a wrapper with an ABI of its own goes on to name what it wraps.
bool isMpichFamily(const std::string& version) {
  const auto names = {"MPICH", "MVAPICH", "Intel(R) MPI", "MPI VERSION : CRAY MPICH"};
  return std::any_of(names.begin(), names.end(),
                     [&](const char* name) { return version.rfind(name, 0) == 0; });
}

Abi abiOf(const SharedLibrary& library, const std::string& version) {
  const bool standard = hasStandardAbi(library);
  if (!standard && library.optional<void*>("ompi_mpi_comm_world") != nullptr) {
    // Some builds' plug-ins expect to find the library's symbols already loaded.
    return openMpiAbi(SharedLibrary(library.path(), SharedLibrary::Symbols::Global));
  }
  if (!standard && kIntPassesAsHandle && isMpichFamily(version)) return mpichAbi(library, version);
  throw Error(ErrorCode::Unavailable,
              library.path() + " (" + version + ") has " +
                  (standard ? "the standard ABI of MPI 5" : "an unknown ABI") +
                  ", and only those of Open MPI and of the MPICH family are supported. Set "
                  "COLLECTIVES_MPI_PATH to the folder that holds libmpi.so.40 or libmpi.so.12");
}

}  // namespace

void throwStatus(const SharedLibrary& library, const char* function, int status) {
  std::vector<char> text(kTextBytes);
  int length = 0;
  library.required<int (*)(int, char*, int*)>("MPI_Error_string")(status, text.data(), &length);
  throw backendError(function, status, text.data());
}

Api::Api(const std::string& path)
    : library(path, SharedLibrary::Symbols::Local),
      version(versionOf(library)),
      abi(abiOf(library, version)) {}

}  // namespace collectives::mpi
