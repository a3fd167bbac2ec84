#include "vm/qemu/accel_failure.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"

#define MAX_NOTE (4 * KIB)

/* On macOS, the monotonic clock itself goes on through a sleep. */
#ifndef CLOCK_BOOTTIME
#define CLOCK_BOOTTIME CLOCK_MONOTONIC
#endif

char *accel_failure_path(const struct store *store, const struct qemu_install *qemu,
			 const struct image *image)
{
	struct utsname host = { 0 };

	/* Several hosts may share a home folder. */
	uname(&host);

	AUTO(free) char *key = xasprintf("%s\n%s\n%s", host.nodename, qemu->id, image->id);

	return xasprintf("%s/qemu/%s.failed", store->cache, short_digest(key, strlen(key)).text);
}

char *accel_failure_describe(enum accel accel, const struct err *failure)
{
	/* A QEMU that has ended by itself gives the cause after its own name. */
	const char *said = strstr(failure->detail, "qemu-system-");

	if (!said)
		return xasprintf("%s failed (%s)", accel_name(accel), failure->message);
	return xasprintf("%s failed (%s: %.*s)", accel_name(accel), failure->message,
			 (int)strcspn(said, "\n"), said);
}

void accel_failure_write(const char *path, const char *reason)
{
	AUTO(free) char *dir = path_parent(path);
	struct err ignored;

	if (make_dirs(dir, &ignored))
		write_file_atomic(path, reason, strlen(reason), 0600, &ignored);
}

char *accel_failure_read(const char *path)
{
	int64_t host_started = (clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME)) / NS_PER_S;
	AUTO(buf_release) struct buf reason = { 0 };
	struct stat st;

	if (stat(path, &st) < 0 || st.st_mtime < host_started ||
	    !read_file(path, MAX_NOTE, &reason, &(struct err){ 0 }))
		return NULL;
	return buf_detach(&reason);
}
