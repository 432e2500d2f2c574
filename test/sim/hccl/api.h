// The part of Synapse's and HCCL's C interface that the stand-in implements.
#pragma once

#include <cstddef>
#include <cstdint>

enum SynapseStatus {
  synInvalidArgument = 1,
  synOutOfHostMemory = 3,
  synOutOfDeviceMemory = 4,
  synNoDeviceFound = 8,
  synDeviceTypeMismatch = 9,
  synDeviceAlreadyAcquired = 20,
  synBusy = 22,
  synFail = 26,
  synUninitialized = 28,
  synAlreadyInitialized = 29,
  synSynapseTerminated = 31,
  synMappingNotFound = 34,
};

enum HcclResult {
  hcclUnsupported = 2,
  hcclSystemError = 5,
  hcclInternalError = 6,
  hcclInvalidArgument = 7,
  hcclInvalidUsage = 8,
};

enum HcclOp { hcclSum, hcclProd, hcclMin, hcclMax, hcclAvg };

enum HcclType {
  hcclInt32 = 2,
  hcclUint32 = 3,
  hcclFloat16 = 6,
  hcclFloat32 = 7,
  hcclBfloat16 = 9,
};

enum SynapseDirection { HOST_TO_DRAM, DRAM_TO_HOST, DRAM_TO_DRAM };

struct hcclUniqueId {
  uint8_t internal[1024];
  size_t length;
};

#pragma GCC visibility push(default)
extern "C" {

int synInitialize();
int synDestroy();
int synDriverGetVersion(char* text, int capacity);
int synStatusGetBriefDescription(int status, char* text, size_t capacity);
int synDeviceGetCount(uint32_t* count);
int synDeviceGetModuleIDs(uint32_t* modules, uint32_t* count);
int synDeviceAcquire(uint32_t* device, const char* busId);
int synDeviceAcquireByDeviceType(uint32_t* device, int type);
int synDeviceAcquireByModuleId(uint32_t* device, uint32_t module);
int synDeviceRelease(uint32_t device);
int synDeviceSynchronize(uint32_t device);
int synDeviceGetMemoryInfo(uint32_t device, uint64_t* free, uint64_t* total);
int synDeviceGetName(char* text, int capacity, uint32_t device);
int synDeviceGetPCIBusId(char* text, int capacity, uint32_t device);
int synDeviceMalloc(uint32_t device, uint64_t bytes, uint64_t at, uint32_t flags, uint64_t* out);
int synDeviceFree(uint32_t device, uint64_t address, uint32_t flags);
int synHostMalloc(uint32_t device, uint64_t bytes, uint32_t flags, void** out);
int synHostFree(uint32_t device, const void* address, uint32_t flags);
int synHostMap(uint32_t device, uint64_t bytes, const void* address);
int synHostUnmap(uint32_t device, const void* address);
int synStreamCreateGeneric(void** stream, uint32_t device, uint32_t flags);
int synStreamDestroy(void* stream);
int synStreamSynchronize(void* stream);
int synStreamQuery(void* stream);
int synEventCreate(void** event, uint32_t device, uint32_t flags);
int synEventDestroy(void* event);
int synEventRecord(void* event, void* stream);
int synEventQuery(void* event);
int synMemCopyAsync(void* stream, uint64_t from, uint64_t bytes, uint64_t to, int direction);

int hcclGetVersion(int* version);
const char* hcclGetErrorString(int result);
int hcclGetUniqueId(hcclUniqueId* id);
int hcclCommInitRank(void** comm, int size, hcclUniqueId id, int rank);
int hcclCommFinalize(void* comm);
int hcclCommDestroy(void* comm);
int hcclCommAbort(void* comm);
int hcclCommGetAsyncError(void* comm, int* result);
int hcclCommCount(void* comm, int* size);
int hcclCommUserRank(void* comm, int* rank);
int hcclAllReduce(const void* send, void* receive, size_t count, int type, int op, void* comm,
                  void* stream);
int hcclReduce(const void* send, void* receive, size_t count, int type, int op, int root,
               void* comm, void* stream);
int hcclReduceScatter(const void* send, void* receive, size_t count, int type, int op, void* comm,
                      void* stream);
int hcclBroadcast(const void* send, void* receive, size_t count, int type, int root, void* comm,
                  void* stream);
int hcclAllGather(const void* send, void* receive, size_t count, int type, void* comm,
                  void* stream);
int hcclAlltoAll(const void* send, void* receive, size_t count, int type, void* comm, void* stream);
int hcclSend(const void* send, size_t count, int type, int peer, void* comm, void* stream);
int hcclRecv(void* receive, size_t count, int type, int peer, void* comm, void* stream);
int hcclGroupStart();
int hcclGroupEnd();
int hcclBarrier(void* comm, void* stream);

// Since 1.21.
const char* synGetErrorString(int status);
const char* synGetLastErrorMessage();
const char* hcclGetLastErrorMessage();
const char* hcclCommGetAsyncErrorMessage(void* comm);
}
#pragma GCC visibility pop
