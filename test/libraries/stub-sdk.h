// The smallest SDK that the bridge builds against. This file serves as bkcl.h, and also as the
// library's source when IMPLEMENT is defined. The values of its constants are invented.
enum BKCLResult_t { BKCL_SUCCESS };
enum BKCLDataType { BKCL_FLOAT = 11 };
enum BKCLOp { BKCL_ADD = 12 };
enum XPUMemcpyKind { XPU_DEVICE_TO_HOST, XPU_HOST_TO_DEVICE, XPU_DEVICE_TO_DEVICE };
enum { XPU_MEM_MAIN, XPUATTR_MODEL };
enum { XPUERR_NOMEM, XPUERR_NOCPUMEM, XPUERR_NOSUPPORT, XPUERR_NOIOC };
struct BKCLUniqueId {
  char id[8];
};
using BKCLContext_t = void*;
using XPUStream = void*;
using Size = unsigned long;

#ifdef IMPLEMENT
#define BODY \
  { return {}; }
#else
#define BODY ;
#endif

// clang-format off
BKCLResult_t bkcl_get_unique_id(BKCLUniqueId*) BODY
BKCLResult_t bkcl_init_rank(BKCLContext_t*, int, int, const BKCLUniqueId*) BODY
BKCLResult_t bkcl_destroy_context(BKCLContext_t) BODY
BKCLResult_t bkcl_all_reduce(BKCLContext_t, const void*, void*, Size, BKCLDataType, BKCLOp, XPUStream) BODY
BKCLResult_t bkcl_reduce(BKCLContext_t, const void*, void*, Size, BKCLDataType, BKCLOp, int, XPUStream) BODY
BKCLResult_t bkcl_broadcast(BKCLContext_t, const void*, void*, Size, BKCLDataType, int, XPUStream) BODY
BKCLResult_t bkcl_all_gather(BKCLContext_t, const void*, Size, void*, BKCLDataType, XPUStream) BODY
BKCLResult_t bkcl_send(BKCLContext_t, void*, Size, int, BKCLDataType, XPUStream) BODY
BKCLResult_t bkcl_recv(BKCLContext_t, void*, Size, int, BKCLDataType, XPUStream) BODY
BKCLResult_t bkcl_group_start() BODY
BKCLResult_t bkcl_group_end() BODY

extern "C" {
int xpu_set_device(int) BODY
int xpu_current_device(int*) BODY
int xpu_device_get_attr(Size*, int, int) BODY
int xpu_malloc(void**, Size, int) BODY
int xpu_free(void*) BODY
int xpu_memcpy(void*, const void*, Size, XPUMemcpyKind) BODY
int xpu_memcpy_async(void*, const void*, Size, XPUMemcpyKind, XPUStream) BODY
int xpu_stream_create(XPUStream*) BODY
int xpu_stream_destroy(XPUStream) BODY
int xpu_wait(XPUStream) BODY
}
