/*
 * Preloaded into a sandbox's owner, this holds it just before a chosen step, so that a test can do
 * damage there. A step is a rename, a command to QEMU, or a run of links, writes or removals.
 * ESQ_TEST_STEPPER names a file of two ints: the steps left, and the pid that is being held.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/preload/shared_file.h"

#define QMP_PREFIX "{\"execute\":\""
#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

static struct {
	atomic_int steps_left, held;
} * shared;

__attribute__((constructor)) static void attach(void)
{
	shared = map_shared_file("ESQ_TEST_STEPPER", sizeof(*shared));
}

/* Calls of one kind in a row are one step; a NULL kind is always a new one. */
static void step(const char *kind)
{
	static _Thread_local const char *last;

	if (!shared || (kind && kind == last))
		return;
	last = kind;
	if (shared->steps_left <= 0 || --shared->steps_left)
		return;
	for (shared->held = getpid(); shared->held;)
		usleep(1000);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
int rename(const char *from, const char *to)
{
	step(NULL);
	return NEXT(rename)(from, to);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	step(NULL);
	return NEXT(renameat2)(from_dir, from, to_dir, to, flags);
}

int link(const char *from, const char *to)
{
	step(__func__);
	return NEXT(link)(from, to);
}

int unlinkat(int dir, const char *path, int flags)
{
	step(__func__);
	return NEXT(unlinkat)(dir, path, flags);
}

ssize_t pwrite(int fd, const void *data, size_t len, off_t offset)
{
	step(__func__);
	return NEXT(pwrite)(fd, data, len, offset);
}

ssize_t write(int fd, const void *data, size_t len)
{
	size_t prefix = strlen(QMP_PREFIX);

	/* Those that start with q only ask. */
	if (len > prefix && memcmp(data, QMP_PREFIX, prefix) == 0 &&
	    ((const char *)data)[prefix] != 'q')
		step(NULL);
	return NEXT(write)(fd, data, len);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
