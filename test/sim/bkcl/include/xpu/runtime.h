// A stand-in for the XPU runtime's header. The build defines STAND_IN_XRE above this line.
#pragma once

#include <stdint.h>
#include <stdlib.h>

#include "xpu/defs.h"

// XRE 5's own typedef is not public, and callers mix it with CUDA's.
#if STAND_IN_XRE >= 5
typedef struct CUstream_st* XPUStream;
#else
typedef void* XPUStream;
#endif
typedef void* XPUEvent;

typedef enum {
  XPUATTR_PCI_ADDRESS = 0,
  XPUATTR_MODEL = 4,
  XPUATTR_MEM_MAIN_CAPACITY = 5,
} XPUDeviceAttr;

#pragma GCC visibility push(default)
extern "C" {

int xpu_get_driver_version(uint32_t* major, uint32_t* minor);
int xpu_get_runtime_version(uint32_t* major, uint32_t* minor);
int xpu_device_count(int* count);
int xpu_current_device(int* device);
int xpu_set_device(int device);
int xpu_device_get_attr(uint64_t* value, XPUDeviceAttr attribute, int device);
int xpu_malloc(void** out, uint64_t bytes, XPUMemoryKind kind = XPU_MEM_MAIN);
int xpu_free(void* address);
int xpu_host_alloc(void** out, uint64_t bytes, unsigned flags);
int xpu_host_free(void* address);
int xpu_memcpy(void* to, const void* from, uint64_t bytes, XPUMemcpyKind kind);
#if STAND_IN_XRE >= 5
int xpu_memcpy_async(void* to, const void* from, uint64_t bytes, XPUMemcpyKind kind,
                     XPUStream stream);
#endif
int xpu_stream_create(XPUStream* stream);
int xpu_stream_destroy(XPUStream stream);
int xpu_event_create(XPUEvent* event);
int xpu_event_record(XPUEvent event, XPUStream stream = NULL);
int xpu_event_wait(XPUEvent event);
int xpu_event_destroy(XPUEvent event);
int xpu_wait(XPUStream stream = NULL);
}
#pragma GCC visibility pop
