// Functions that need no communicator. They let TypeScript use a table or a rule of the native code
// instead of having a second copy, or test the copy that it must have.
#include "backends/known_answers.h"
#include "backends/registry.h"
#include "binding/exports.h"
#include "binding/packed_args.h"
#include "comm/majority.h"
#include "core/error.h"
#include "kernels/reduce.h"

namespace collectives::binding {
namespace {

Napi::Value kernels(const Arguments& arguments) {
  Napi::Object sets = Napi::Object::New(arguments.Env());
  sets.Set("active", activeKernelSet());
  sets.Set("supported", arrayOf(arguments.Env(), supportedKernelSets()));
  return sets;
}

Napi::Value enums(const Arguments& arguments) {
  const Napi::Env env = arguments.Env();
  const auto namesIn = [&](const auto& table) {
    return arrayOf(env, table, [](const auto& row) { return row.name; });
  };
  const auto describeDType = [&](const DTypeInfo& dtype) {
    Napi::Object row = Napi::Object::New(env);
    row.Set("name", dtype.name);
    row.Set("bytes", static_cast<int>(dtype.bytes));
    row.Set("isFloat", isFloat(dtype.value));
    return row;
  };
  std::vector<const char*> errorCodes;
  while (const char* name = nameOf(static_cast<ErrorCode>(errorCodes.size())))
    errorCodes.push_back(name);
  Napi::Object enums = Napi::Object::New(env);
  enums.Set("collectiveTypes", namesIn(kCollectives));
  enums.Set("dtypes", arrayOf(env, kDTypes, describeDType));
  enums.Set("ops", namesIn(kReduceOps));
  enums.Set("errorCodes", arrayOf(env, errorCodes));
  enums.Set("backends", arrayOf(env, backendNames()));
  return enums;
}

Napi::Value unpackArgs(const Arguments& arguments) {
  const PackedArgs args(unsignedOf(arguments[0]));
  Call call;
  args.fill(call);
  Napi::Object fields = Napi::Object::New(arguments.Env());
  fields.Set("type", nameOf(call.collective));
  fields.Set("op", nameOf(call.op));
  fields.Set("dtype", nameOf(call.dtype));
  fields.Set("root", call.root);
  fields.Set("blocking", args.blocking());
  fields.Set("hasPendingCalls", args.hasPendingCalls());
  fields.Set("inPlace", args.inPlace());
  return fields;
}

// (values)
Napi::Value compareRanks(const Arguments& arguments) {
  const Napi::Env env = arguments.Env();
  const RankComparison comparison =
      collectives::compareRanks(vectorOf(arguments[0], textOf), [](int /*rank*/) { return false; });
  Napi::Object result = Napi::Object::New(env);
  result.Set("partitions", arrayOf(env, comparison.partitions, [&](const std::vector<int>& ranks) {
               return arrayOf(env, ranks);
             }));
  result.Set("blamed", arrayOf(env, comparison.blamed));
  return result;
}

Napi::Value toBuffer(Napi::Env env, const std::vector<std::byte>& bytes) {
  return Napi::Buffer<std::byte>::Copy(env, bytes.data(), bytes.size());
}

// (dtype, op, size, count, ...)
KnownReduction knownReductionOf(const Arguments& arguments) {
  return {static_cast<DType>(integerOf(arguments[0])),
          static_cast<ReduceOp>(integerOf(arguments[1])), integerOf(arguments[2]),
          unsignedOf(arguments[3])};
}

// (dtype, op, size, count, rank)
Napi::Value knownInput(const Arguments& arguments) {
  return toBuffer(arguments.Env(), knownReductionOf(arguments).input(integerOf(arguments[4])));
}

Napi::Value knownAnswer(const Arguments& arguments) {
  return toBuffer(arguments.Env(), knownReductionOf(arguments).answer());
}

// (rank, count)
Napi::Value knownBytes(const Arguments& arguments) {
  return toBuffer(arguments.Env(),
                  collectives::knownBytes(integerOf(arguments[0]), unsignedOf(arguments[1])));
}

// (op, size)
Napi::Value knownTolerance(const Arguments& arguments) {
  return Napi::Number::New(
      arguments.Env(),
      toleranceOf(static_cast<ReduceOp>(integerOf(arguments[0])), integerOf(arguments[1])));
}

Napi::Value takeFailedCalls(const Arguments& arguments) {
  return arrayOf(arguments.Env(), collectives::takeFailedCalls());
}

}  // namespace

void defineQueries(Napi::Object exports) {
  define<kernels>(exports, "kernels");
  define<enums>(exports, "enums");
  define<unpackArgs>(exports, "unpackArgs");
  define<compareRanks>(exports, "compareRanks");
  define<knownInput>(exports, "knownInput");
  define<knownAnswer>(exports, "knownAnswer");
  define<knownBytes>(exports, "knownBytes");
  define<knownTolerance>(exports, "knownTolerance");
  define<takeFailedCalls>(exports, "takeFailedCalls");
}

}  // namespace collectives::binding
