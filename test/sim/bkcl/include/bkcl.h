// A stand-in for BKCL's header. The real numbers and the id's size are not public: these are
// invented, and differ between the two generations, so that code which guesses them fails.
#pragma once

#include <functional>
#include <tuple>
#include <vector>

#include "xpu/runtime.h"

#if STAND_IN_XRE >= 5

#define BKCL_UNIQUE_ID_BYTES 252

enum BKCLDataType {
  BKCL_UINT8,
  BKCL_FLOAT16,
  BKCL_INT64,
  BKCL_BFLOAT16,
  BKCL_FLOAT64,
  BKCL_FLOAT,
  BKCL_INT32,
};
enum BKCLOp { BKCL_MAX, BKCL_AVG, BKCL_MIN, BKCL_ADD, BKCL_PRODUCT, BKCL_NUM_OPS };
enum BKCLResult_t {
  BKCL_SUCCESS,
  BKCL_INVALID_ARGUMENT,
  BKCL_RUNTIME_ERROR,
  BKCL_SYSTEM_ERROR,
  BKCL_INTERNAL_ERROR,
};

#else

#define BKCL_UNIQUE_ID_BYTES 128

typedef enum {
  BKCL_INT32,
  BKCL_FLOAT,
  BKCL_FLOAT64,
  BKCL_UINT8,
  BKCL_FLOAT16,
  BKCL_INT64
} BKCLDataType;
typedef enum { BKCL_PRODUCT, BKCL_MIN, BKCL_ADD, BKCL_MAX } BKCLOp;
typedef enum {
  BKCL_SUCCESS,
  BKCL_SYSTEM_ERROR,
  BKCL_INTERNAL_ERROR,
  BKCL_RUNTIME_ERROR,
  BKCL_INVALID_ARGUMENT,
} BKCLResult_t;

#endif

typedef void* BKCLContext_t;
typedef struct {
  char id[BKCL_UNIQUE_ID_BYTES];
} BKCLUniqueId;

#pragma GCC visibility push(default)
#if STAND_IN_XRE < 5
extern "C" {
#endif

BKCLResult_t bkcl_get_unique_id(BKCLUniqueId* id);
BKCLResult_t bkcl_init_rank(BKCLContext_t* context, int rank, int size, const BKCLUniqueId* id);
BKCLResult_t bkcl_destroy_context(BKCLContext_t context);
BKCLResult_t bkcl_all_reduce(BKCLContext_t context, const void* send, void* receive, size_t count,
                             BKCLDataType type, BKCLOp op, XPUStream stream);
BKCLResult_t bkcl_broadcast(BKCLContext_t context, const void* send, void* receive, size_t count,
                            BKCLDataType type, int root, XPUStream stream);
BKCLResult_t bkcl_all_gather(BKCLContext_t context, const void* send, size_t count, void* receive,
                             BKCLDataType type, XPUStream stream);
BKCLResult_t bkcl_send(BKCLContext_t context, const void* send, size_t count, int peer,
                       BKCLDataType type, XPUStream stream);
BKCLResult_t bkcl_recv(BKCLContext_t context, void* receive, size_t count, int peer,
                       BKCLDataType type, XPUStream stream);
BKCLResult_t bkcl_group_start();
BKCLResult_t bkcl_group_end();

#if STAND_IN_XRE >= 5
BKCLResult_t bkcl_comm_abort(BKCLContext_t context);
BKCLResult_t bkcl_reduce(BKCLContext_t context, const void* send, void* receive, size_t count,
                         BKCLDataType type, BKCLOp op, int root, XPUStream stream);
BKCLResult_t bkcl_reduce_scatter(BKCLContext_t context, const void* send, void* receive,
                                 size_t count, BKCLDataType type, BKCLOp op, XPUStream stream);
BKCLResult_t bkcl_all_to_all(BKCLContext_t context, const void* send, size_t count, void* receive,
                             BKCLDataType type, XPUStream stream);
#else
}
#endif
#pragma GCC visibility pop
