/* Unreliable hardware, for LD_PRELOAD. hardware.py builds and controls it.
 *
 * The folder named by SHIM_FOLDER holds:
 *   controls   the struct below, shared by every process
 *   synced/    what each file and folder held at its last fsync, named by its identity
 *   boot_id    read in place of the kernel's
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define NEXT(name) static __typeof__(name) *next; if (!next) next = dlsym(RTLD_NEXT, #name)
#define IDENTITY_BYTES 64

static struct {
    int64_t write_error, sync_error, refusals, clock_offset_s, keeps_synced;
    char failing_folder[PATH_MAX];
} idle, *controls = &idle;
static char folder[PATH_MAX / 2];

static int plain_open(int at, const char *path, int flags, mode_t mode) {
    return syscall(SYS_openat, at, path, flags | O_CLOEXEC, mode);
}

__attribute__((constructor)) static void attach(void) {
    char path[PATH_MAX];
    if (!getenv("SHIM_FOLDER")) return;
    snprintf(folder, sizeof folder, "%s", getenv("SHIM_FOLDER"));
    snprintf(path, sizeof path, "%s/controls", folder);
    int file = plain_open(AT_FDCWD, path, O_RDWR, 0);
    if (file < 0) return;
    controls = mmap(NULL, sizeof idle, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
}

/* Inode numbers are reused at once, so the time of birth is part of it. Returns the mode. */
int identify(int at, const char *name, char *identity) {
    struct statx s;
    if (statx(at, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_ALL, &s)) return 0;
    snprintf(identity, IDENTITY_BYTES, "%llu-%lld-%u", s.stx_ino, s.stx_btime.tv_sec,
             s.stx_btime.tv_nsec);
    return s.stx_mode;
}

static void list(const char *path, int out) {
    char identity[IDENTITY_BYTES];
    DIR *listing = opendir(path);
    for (struct dirent *each; listing && (each = readdir(listing));) {
        int mode = identify(dirfd(listing), each->d_name, identity);
        if (mode && strcmp(each->d_name, ".") && strcmp(each->d_name, ".."))
            dprintf(out, "%s %d %s%c", identity, mode, each->d_name, 0);
    }
    if (listing) closedir(listing);
}

/* All that POSIX promises: a file's bytes but not its name; a folder's names but not their bytes. */
void keep(int file, const char *into) {
    char identity[IDENTITY_BYTES], path[PATH_MAX], partial[PATH_MAX];
    int mode = identify(file, "", identity);
    snprintf(partial, sizeof partial, "%s/partial-%d-%d", into, getpid(), gettid());
    int out = plain_open(AT_FDCWD, partial, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    if (S_ISDIR(mode)) {
        list(path, out);
    } else {
        /* Closing a second descriptor would drop SQLite's locks, so use this one if it can read. */
        int readable = (fcntl(file, F_GETFL) & O_ACCMODE) != O_WRONLY;
        int in = readable ? file : plain_open(AT_FDCWD, path, O_RDONLY, 0);
        for (off_t offset = 0; sendfile(out, in, &offset, 1 << 30) > 0;) {}
        if (!readable) close(in);
    }
    close(out);
    snprintf(path, sizeof path, "%s/%s", into, identity);
    rename(partial, path);
}

static int refused(int64_t error, int at, const char *name) {
    char link[32], path[PATH_MAX] = "";
    if (!error) return 0;
    snprintf(link, sizeof link, "/proc/self/fd/%d", at);
    if (name[0] != '/' && readlink(link, path, sizeof path - 1) < 0) return 0;
    const char *failing = controls->failing_folder, *whole = name[0] == '/' ? name : path;
    size_t length = strlen(failing);
    if (strncmp(whole, failing, length) || (whole[length] && whole[length] != '/')) return 0;
    __atomic_add_fetch(&controls->refusals, 1, __ATOMIC_RELAXED);
    errno = error;
    return 1;
}

static int sync_with(long call, int file) {
    char synced[PATH_MAX];
    if (refused(controls->sync_error, file, "")) return -1;
    if (!controls->keeps_synced) return syscall(call, file);
    snprintf(synced, sizeof synced, "%s/synced", folder);
    keep(file, synced);
    return 0;
}

int fsync(int file) { return sync_with(SYS_fsync, file); }

int fdatasync(int file) { return sync_with(SYS_fdatasync, file); }

ssize_t write(int file, const void *data, size_t size) {
    return refused(controls->write_error, file, "") ? -1 : syscall(SYS_write, file, data, size);
}

ssize_t pwrite64(int file, const void *data, size_t size, off64_t offset) {
    NEXT(pwrite64);
    return refused(controls->write_error, file, "") ? -1 : next(file, data, size, offset);
}

static int refuses_new(int at, const char *name) {
    return controls->write_error && faccessat(at, name, F_OK, 0) &&
           refused(controls->write_error, at, name);
}

int mkdir(const char *path, mode_t mode) {
    return refuses_new(AT_FDCWD, path) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int link(const char *from, const char *to) {
    return refuses_new(AT_FDCWD, to) ? -1 : linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

int open64(const char *path, int flags, ...) {
    char boot_id[PATH_MAX];
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    if (*folder && !strcmp(path, "/proc/sys/kernel/random/boot_id")) {
        snprintf(boot_id, sizeof boot_id, "%s/boot_id", folder);
        path = boot_id;
    }
    if (flags & O_CREAT && refuses_new(AT_FDCWD, path)) return -1;
    return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    NEXT(clock_gettime);
    int failed = next(clock, now);
    if (!failed && clock == CLOCK_REALTIME) now->tv_sec += controls->clock_offset_s;
    return failed;
}
