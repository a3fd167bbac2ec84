/* What differs between host systems. Descriptors are close-on-exec; failures set errno. */
#ifndef ESQ_UTIL_OS_H
#define ESQ_UTIL_OS_H

#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "util/mem.h"

#ifdef __APPLE__
extern char **environ; /* which only Linux declares in unistd.h */
#endif

/* "linux" or "macos". */
extern const char os_name[];

/* A path that runs this very program, even if its file was replaced since it started. */
const char *os_self_exec_path(void);

/* For a process that was started through that path, which ps and top would call "exe". */
void os_mend_process_name(void);

/* Where this program is installed. The caller frees it; NULL on failure. */
char *os_self_path(void);

bool os_pipe(int fds[2]);
bool os_socketpair(int fds[2]);
int os_socket(int domain);
int os_accept(int listener);

/* Binds a port that no server has, even if connections of an earlier one linger. */
bool os_bind(int socket, const struct sockaddr *address, socklen_t len);

/*
 * A 0600 listening unix socket, and a connection to one. The directory's path may be of any length,
 * the last component up to 80 bytes. Listening on a path that exists fails with EADDRINUSE.
 */
int os_unix_listen(const char *path);
int os_unix_connect(const char *path);

/*
 * Linux's poll, on every system: POLLHUP means that both directions have ended, and it comes
 * whatever the events are. An error may show as POLLHUP instead of POLLERR.
 */
int os_poll(struct pollfd *fds, size_t count, int timeout_ms);

/* The event of os_poll that tells that a socket's peer sends no more, without reading from it. */
extern const short os_poll_hangup;

/* Ends both directions, which wakes whoever waits on the socket. Its peer may see only an EOF. */
void os_cut_socket(int socket);

/* If not, a send on a blocking socket waits for room in spite of MSG_DONTWAIT. */
extern const bool os_send_heeds_dontwait;

/* Like SEEK_DATA and SEEK_HOLE, and may move the offset too. A hole may be taken for data. */
off_t os_find_data(int fd, off_t from);
off_t os_find_hole(int fd, off_t from);

/* A read-write file with no name, on the file system of dir or in memory. */
int os_unnamed_file(const char *dir);
int os_memory_file(void);

/* Has the kernel kill this process when the thread that started it ends, where it can. */
void os_die_with_parent(void);

/* Has a child about to be spawned close all from first on. Call it last; 0 or an errno value. */
int os_spawn_close_from(posix_spawn_file_actions_t *actions, posix_spawnattr_t *attr, int first);

/* Like fsync, but on every system the data has then reached the disk itself. */
bool os_sync(int fd);

/* Has the disk start on what was written so far, without waiting, where the system can. */
void os_start_writeback(int fd);

/* Gives the system back the memory that was freed, where the C library would keep it. */
void os_return_memory(void);

/* Call before the first thread starts, or os_return_memory misses most of it. */
void os_use_one_heap(void);

/* Swaps two names on one file system in one step. */
bool os_exchange(const char *a, const char *b);

struct timespec os_stat_mtime(const struct stat *st);

/* The C library's version as major * 100 + minor if it is glibc, else 0. */
int os_glibc_version(void);

/*
 * The hardware accelerator that QEMU could use, "kvm" or "hvf", or NULL with the reason in *why.
 * This opens /dev/kvm, though on x86 only if the CPU lists vmx or svm.
 */
const char *os_hardware_accelerator(const char **why);

/* The host CPU's model and features as text, which a hardware snapshot depends on. */
char *os_cpu_identity(void);

#endif
