/* Child processes on the host. */
#ifndef ESQ_UTIL_CHILD_H
#define ESQ_UTIL_CHILD_H

#include <sys/types.h>

#include "util/buf.h"
#include "util/err.h"

struct child_spec {
	const char *program; /* a path; NULL means argv[0], looked up on PATH if it has no slash */
	const char *const *argv;
	const char *const *env; /* NULL inherits ours */
	const int *fds; /* fds[i] becomes descriptor i, -1 giving /dev/null; at least three */
	size_t fd_count;
	bool new_session;
};

/* The child has default signal handling, none blocked, and no other descriptor. -1 on failure. */
pid_t child_start(const struct child_spec *spec, struct err *err);

/* Blocks until the child ends. Its exit status, or 128 + the signal; -1 if it is not ours. */
int child_wait(pid_t pid);

/*
 * Runs a program to its end and appends its stdout, at most 1 MiB, to output (which may be NULL).
 * A status other than 0 is a failure, with the end of its stderr as the detail.
 */
bool child_run(const char *const *argv, const char *const *env, struct buf *output,
	       struct err *err);

/* The same, with at most 512 bytes for its stdin. It is killed once the time is up. */
bool child_ask(const char *const *argv, const char *question, int timeout_ms, struct buf *output,
	       struct err *err);

#endif
