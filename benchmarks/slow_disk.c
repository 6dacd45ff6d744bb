/* Preloaded: every fsync takes 5 ms more, as on a laptop, and adds a byte to the file FSYNC_COUNT. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int slowly(long call, int descriptor) {
    int count = open(getenv("FSYNC_COUNT"), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (count >= 0 && write(count, "x", 1) >= 0) close(count);
    usleep(5000);
    return syscall(call, descriptor);
}

int fsync(int descriptor) { return slowly(SYS_fsync, descriptor); }
int fdatasync(int descriptor) { return slowly(SYS_fdatasync, descriptor); }
