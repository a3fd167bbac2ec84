/* A thread of a guest program that waits in a trapped system call (traps.h). */
#ifndef ESQ_AGENT_FUSE_CALLER_H
#define ESQ_AGENT_FUSE_CALLER_H

#include <limits.h>
#include <sys/types.h>

#include "util/mem.h"

/* A handler's result if the kernel is to make the call after all. Others are -errno or above. */
#define CALL_GOES_ON LONG_MIN

/* A path among the arguments, with no slash at its end unless it is the root. */
struct caller_path {
	pid_t thread;
	int dir; /* the caller's descriptor, or AT_FDCWD */
	char text[PATH_MAX];
};

bool caller_read_path(struct caller_path *path, pid_t thread, int dir, uint64_t address);

/* The path's last name. */
const char *caller_path_name(const struct caller_path *path);

/* O_PATH descriptors of the file, and of its directory. These may block on a mount. */
int caller_open(const struct caller_path *path, int flags);
int caller_open_parent(const struct caller_path *path);

/* A descriptor of our own for the caller's open file, or -1. */
int caller_copy_descriptor(pid_t thread, int fd);

/* Where one of our descriptors leads, or NULL. The caller frees it. */
char *path_of_descriptor(int fd);

#endif
