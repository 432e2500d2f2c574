// Preloaded, this has Open MPI find its TCP sockets full for a while before each write, as it may
// on a busy network. Open MPI must be told to wait with poll.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

static const double kFullSeconds = 0.01;
static __thread double fullUntil;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

// The TCP code is a library of its own in version 4, and a part of libopen-pal in version 5.
static bool refuses(void* caller) {
  Dl_info from;
  dladdr(caller, &from);
  if (!strstr(from.dli_fname, "mca_btl_tcp") && !strstr(from.dli_fname, "libopen-pal"))
    return false;
  if (fullUntil == 0) fullUntil = now() + kFullSeconds;
  if (now() < fullUntil) {
    errno = EAGAIN;
    return true;
  }
  fullUntil = 0;
  return false;
}

ssize_t writev(int socket, const struct iovec* parts, int count) {
  return refuses(__builtin_return_address(0)) ? -1 : syscall(SYS_writev, socket, parts, count);
}

ssize_t sendmsg(int socket, const struct msghdr* message, int flags) {
  return refuses(__builtin_return_address(0)) ? -1 : syscall(SYS_sendmsg, socket, message, flags);
}

int poll(struct pollfd* sockets, nfds_t count, int milliseconds) {
  if (milliseconds == 0 && now() < fullUntil) return 0;
  const struct timespec limit = {milliseconds / 1000, milliseconds % 1000 * 1000000};
  return ppoll(sockets, count, milliseconds < 0 ? NULL : &limit, NULL);
}
