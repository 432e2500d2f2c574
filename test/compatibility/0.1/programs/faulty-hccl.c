// A libSynapse.so that is linked against a sound one, and leaves the last element of some
// allreduces unreduced. With int32 it always does, so the package finds out and distrusts it. With
// other dtypes it does so only for long arrays, so the fault reaches bench and selftest.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

enum { kHcclInt32 = 2, kLongCount = 100000 };

typedef int Allreduce(const void*, void*, size_t, int, int, void*, void*);

int hcclAllReduce(const void* send, void* receive, size_t count, int type, int op, void* comm,
                  void* stream) {
  Allreduce* sound = (Allreduce*)dlsym(RTLD_NEXT, "hcclAllReduce");
  if (count > (type == kHcclInt32 ? 1 : kLongCount)) --count;
  return sound(send, receive, count, type, op, comm, stream);
}
