// Preloaded into Node, this counts each thread's allocations. Loaded again as an addon, it is a
// function that returns the calling thread's count.
#include <errno.h>
#include <node_api.h>
#include <stddef.h>

void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* address, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

static __thread __attribute__((tls_model("initial-exec"))) size_t allocations;

static void* counted(void* address) {
  ++allocations;
  return address;
}

void* malloc(size_t bytes) { return counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) { return counted(__libc_calloc(count, bytes)); }
void* realloc(void* address, size_t bytes) { return counted(__libc_realloc(address, bytes)); }
void* memalign(size_t alignment, size_t bytes) {
  return counted(__libc_memalign(alignment, bytes));
}
void* aligned_alloc(size_t alignment, size_t bytes) { return memalign(alignment, bytes); }

int posix_memalign(void** address, size_t alignment, size_t bytes) {
  *address = memalign(alignment, bytes);
  return *address == NULL ? ENOMEM : 0;
}

static napi_value count(napi_env env, napi_callback_info call) {
  (void)call;
  napi_value result = NULL;
  napi_create_double(env, (double)allocations, &result);
  return result;
}

NAPI_MODULE_INIT() {
  napi_create_function(env, "count", NAPI_AUTO_LENGTH, count, NULL, &exports);
  return exports;
}
