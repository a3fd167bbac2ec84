#include "agent/desktop/readers.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "agent/small_files.h"
#include "util/clock.h"

#define READ_TIMEOUT_S 30
#define REST_WAIT_MS 200
#define CHECK_INTERVAL_US 1000
#define INPUT_DEVICE_MAJOR 13

static int number_in(const char *name)
{
	return (int)strtol(name, NULL, 10);
}

static void add_reader(struct readers *readers, pid_t pid, int number)
{
	readers->items = xreallocarray(readers->items, readers->count + 1, sizeof(*readers->items));
	readers->items[readers->count++] =
		(struct reader){ pid, (int)syscall(SYS_pidfd_open, pid, 0), number };
}

static void search_process(struct readers *readers, pid_t pid, const char *device)
{
	AUTO(free) char *path = xasprintf("/proc/%d/fd", (int)pid);
	DIR *descriptors = opendir(path);

	if (!descriptors)
		return;
	for (const struct dirent *entry; (entry = readdir(descriptors));) {
		char target[32] = "";

		if (entry->d_type == DT_LNK &&
		    readlinkat(dirfd(descriptors), entry->d_name, target, sizeof(target) - 1) > 0 &&
		    strcmp(target, device) == 0)
			add_reader(readers, pid, number_in(entry->d_name));
	}
	closedir(descriptors);
}

struct readers readers_find(const char *device)
{
	struct readers readers = { 0 };
	DIR *processes = opendir("/proc");

	if (!processes)
		return readers;
	for (const struct dirent *entry; (entry = readdir(processes));)
		if (number_in(entry->d_name))
			search_process(&readers, number_in(entry->d_name), device);
	closedir(processes);
	return readers;
}

/* Borrows the descriptor anew each time, since the reader may have closed it or ended. */
static bool has_unread(const struct reader *reader)
{
	AUTO(close) int fd = (int)syscall(SYS_pidfd_getfd, reader->pidfd, reader->number, 0);
	struct pollfd queue = { fd, POLLIN };
	struct stat st;

	return fstat(fd, &st) == 0 && major(st.st_rdev) == INPUT_DEVICE_MAJOR &&
	       (fcntl(fd, F_GETFL) & O_ACCMODE) != O_WRONLY && poll(&queue, 1, 0) > 0 &&
	       queue.revents == POLLIN;
}

static bool is_busy(const struct reader *reader)
{
	AUTO(free) char *path = xasprintf("/proc/%d/stat", (int)reader->pid);
	char status[64];
	const char *name_end =
		read_start(path, status, sizeof(status)) ? strrchr(status, ')') : NULL;

	return name_end && (!strncmp(name_end, ") R", 3) || !strncmp(name_end, ") D", 3));
}

static bool outlast(bool (*lasts)(const struct reader *), const struct reader *reader, int64_t ms)
{
	for (int64_t deadline = now_ms() + ms; lasts(reader); usleep(CHECK_INTERVAL_US))
		if (!ms_until(deadline))
			return false;
	return true;
}

static bool complain(const struct reader *reader)
{
	AUTO(free) char *path = xasprintf("/proc/%d/comm", (int)reader->pid);
	char name[32];

	read_start(path, name, sizeof(name));
	fprintf(stderr, "the guest's %.*s (process %d) has not read its input for %d s\n",
		(int)strcspn(name, "\n"), name, (int)reader->pid, READ_TIMEOUT_S);
	return false;
}

bool readers_wait(const struct readers *readers)
{
	for (size_t i = 0; i < readers->count; i++) {
		const struct reader *reader = &readers->items[i];

		if (!outlast(has_unread, reader, READ_TIMEOUT_S * INT64_C(1000)))
			return complain(reader);

		/* X reads on one thread into a second queue, which its main thread has to empty. */
		outlast(is_busy, reader, REST_WAIT_MS);
	}
	return true;
}
