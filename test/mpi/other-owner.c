// An addon that stands for other code in the process, which starts and finalises MPI itself.
#include <mpi.h>
#include <node_api.h>

static napi_value finalize(napi_env env, napi_callback_info info) {
  MPI_Finalize();
  return NULL;
}

NAPI_MODULE_INIT() {
  int provided;
  MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
  napi_create_function(env, "finalize", NAPI_AUTO_LENGTH, finalize, NULL, &exports);
  return exports;
}
