// Preloaded into delta-rs to delay each write. Its local store writes a temporary file and then
// gives it its name with one of these two calls, so each object is delayed once.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void Delay(void) { usleep(1000 * atoi(getenv("WRITE_DELAY_MS"))); }

int linkat(int from_folder, const char* from, int to_folder, const char* to, int flags) {
  Delay();
  return syscall(SYS_linkat, from_folder, from, to_folder, to, flags);
}

int rename(const char* from, const char* to) {
  Delay();
  return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
