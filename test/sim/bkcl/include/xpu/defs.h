// A stand-in for the XPU runtime's constants.
#pragma once

#include <stdint.h>
#include <string.h>

typedef enum {
  XPU_SUCCESS = 0,
  XPUERR_INVALID_DEVICE = 701,
  XPUERR_UNINIT = 702,
  XPUERR_NODEV = 703,
  XPUERR_VERSION = 704,
  XPUERR_NOMEM = 705,
  XPUERR_NOCPUMEM = 706,
  XPUERR_INVALID_PARAM = 707,
  XPUERR_NOSUPPORT = 712,
  XPUERR_ABNORMAL = 713,
  XPUERR_KEXCEPTION = 714,
  XPUERR_TIMEOUT = 715,
  XPUERR_BUSY = 716,
  XPUERR_NOIOC = 807,
} XPUError_t;

// This is inline, so the library exports no such symbol.
static inline const char* xpu_strerror(int code) {
  const int size = code < 0 ? -code : code;
  if (size < 700) return strerror(size);
  if (size == XPUERR_INVALID_DEVICE) return "no such card";
  if (size == XPUERR_NOMEM) return "the card is full";
  if (size == XPUERR_INVALID_PARAM) return "bad parameter";
  if (size == XPUERR_TIMEOUT) return "timed out";
  return "the card failed";
}

// These short names are in the global scope, so code that includes this must not clash with them.
typedef enum {
  K200 = 0,
  K100 = 1,
  KL2_BEGIN = 2,
  R200 = 2,
  R300 = 3,
  KL2_END = 299,
  KL3_BEGIN = 300,
  KL3 = 300,
  KL3_END = 599,
} DeviceModel;
enum { MAX_DEVICE_NUM = 64 };

static inline const char* xpu_device_model_str(int model) {
  return model == KL3 ? "KL3" : model == R200 ? "R200" : "K200";
}

typedef enum { XPU_MEM_HBM = 0, XPU_MEM_MAIN = 0, XPU_MEM_L3 = 1 } XPUMemoryKind;

typedef enum { XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE, XPU_DEVICE_TO_DEVICE } XPUMemcpyKind;
