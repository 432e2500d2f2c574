/* The plain C table through which the addon reaches BKCL and the XPU runtime.
 *
 * BKCL's symbols may be mangled and its constants are not public, so bridge.cc is compiled on the
 * user's machine against their own headers, and fills this in. Arguments keep the vendor's order.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* The vendor's handles and enumerators, each with a type of its own so that none can stray. */
typedef struct BridgeId BridgeId;
typedef struct {
  void* handle;
} BridgeContext;
typedef struct {
  void* handle;
} BridgeStream;
typedef struct {
  void* handle;
} BridgeEvent;
typedef struct {
  int known, value;
} BridgeType;
typedef struct {
  int known, value;
} BridgeOp;
typedef struct {
  int known, value;
} BridgeStatus;
typedef struct {
  int known, value;
} BridgeAttribute;
typedef struct {
  int value;
} BridgeCopyKind;

/* Functions return the vendor's status, 0 for success. Those marked optional may be null. */
typedef struct {
  size_t idBytes;
  BridgeType int32, int64, float16, bfloat16, float32;
  BridgeOp add, product, max, min, avg;
  BridgeStatus invalidArgument, runtimeError, systemError, internalError;

  int (*getUniqueId)(BridgeId*);
  int (*initRank)(BridgeContext*, int rank, int size, const BridgeId*);
  int (*destroyContext)(BridgeContext);
  int (*allReduce)(BridgeContext, const void*, void*, size_t, BridgeType, BridgeOp, BridgeStream);
  int (*broadcast)(BridgeContext, const void*, void*, size_t, BridgeType, int root, BridgeStream);
  int (*allGather)(BridgeContext, const void*, size_t, void*, BridgeType, BridgeStream);
  int (*send)(BridgeContext, const void*, size_t, int peer, BridgeType, BridgeStream);
  int (*recv)(BridgeContext, void*, size_t, int peer, BridgeType, BridgeStream);
  int (*groupStart)(void);
  int (*groupEnd)(void);
  /* Optional. */
  int (*reduce)(BridgeContext, const void*, void*, size_t, BridgeType, BridgeOp, int root,
                BridgeStream);
  int (*reduceScatter)(BridgeContext, const void*, void*, size_t, BridgeType, BridgeOp,
                       BridgeStream);
  int (*allToAll)(BridgeContext, const void*, size_t, void*, BridgeType, BridgeStream);

  BridgeCopyKind hostToDevice, deviceToHost, deviceToDevice;
  BridgeAttribute model, pciAddress;
  int noDeviceMemory, noHostMemory, notSupported, unknownToDriver;

  int (*setDevice)(int);
  int (*currentDevice)(int*);
  int (*deviceAttribute)(uint64_t*, BridgeAttribute, int device);
  int (*deviceMalloc)(void**, uint64_t);
  int (*deviceFree)(void*);
  int (*copy)(void*, const void*, uint64_t, BridgeCopyKind);
  int (*streamCreate)(BridgeStream*);
  int (*streamDestroy)(BridgeStream);
  int (*wait)(BridgeStream);
  /* Optional. */
  int (*deviceCount)(int*);
  int (*copyAsync)(void*, const void*, uint64_t, BridgeCopyKind, BridgeStream);
  int (*hostAlloc)(void**, uint64_t, unsigned flags);
  int (*hostFree)(void*);
  int (*eventCreate)(BridgeEvent*);
  int (*eventRecord)(BridgeEvent, BridgeStream);
  int (*eventWait)(BridgeEvent);
  int (*eventDestroy)(BridgeEvent);
  int (*runtimeVersion)(uint32_t* major, uint32_t* minor);
  const char* (*describeStatus)(int);
  const char* (*describeModel)(int);
} BridgeTable;

/* The bridge's one export, collectivesBkclBridge. */
typedef void (*BridgeEntry)(BridgeTable*);
