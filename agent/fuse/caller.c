#include "agent/fuse/caller.h"

#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "agent/small_files.h"

/* A read that ends at such a border stays within one page. */
#define PIECE 512

static bool read_text(char text[static PATH_MAX], pid_t thread, uint64_t address)
{
	for (size_t done = 0, len; done < PATH_MAX; done += len) {
		len = MIN(PIECE - (address + done) % PIECE, PATH_MAX - done);

		const struct iovec ours = { text + done, len };
		// NOLINTNEXTLINE(performance-no-int-to-ptr): an address in another process
		const struct iovec theirs = { (void *)(uintptr_t)(address + done), len };

		if (process_vm_readv(thread, &ours, 1, &theirs, 1, 0) != (ssize_t)len)
			return false;
		if (memchr(text + done, '\0', len))
			return true;
	}
	return false;
}

bool caller_read_path(struct caller_path *path, pid_t thread, int dir, uint64_t address)
{
	path->thread = thread;
	path->dir = dir;
	if (!read_text(path->text, thread, address))
		return false;
	for (size_t len = strlen(path->text); len > 1 && path->text[len - 1] == '/'; len--)
		path->text[len - 1] = '\0';

	/* Those would lead to our own descriptors. */
	return *path->text && strncmp(path->text, "/proc/", 6) != 0 &&
	       strncmp(path->text, "/dev/fd/", 8) != 0;
}

const char *caller_path_name(const struct caller_path *path)
{
	const char *slash = strrchr(path->text, '/');

	return slash ? slash + 1 : path->text;
}

static int open_part(const struct caller_path *path, int len, int flags)
{
	AUTO(free) char *start = *path->text == '/'      ? xstrdup("root")
				 : path->dir == AT_FDCWD ? xstrdup("cwd")
							 : xasprintf("fd/%d", path->dir);
	AUTO(free) char *ours = xasprintf("/proc/%d/%s/%.*s", path->thread, start, len, path->text);

	return open(ours, O_PATH | O_CLOEXEC | flags);
}

int caller_open(const struct caller_path *path, int flags)
{
	return open_part(path, PATH_MAX, flags);
}

int caller_open_parent(const struct caller_path *path)
{
	return open_part(path, (int)(caller_path_name(path) - path->text), O_DIRECTORY);
}

int caller_copy_descriptor(pid_t thread, int fd)
{
	static const char field[] = "\nTgid:";
	AUTO(free) char *path = xasprintf("/proc/%d/status", thread);
	char status[256];
	const char *line = read_start(path, status, sizeof(status)) ? strstr(status, field) : NULL;
	AUTO(close) int process =
		line ? (int)syscall(SYS_pidfd_open, strtol(line + strlen(field), NULL, 10), 0) : -1;

	return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

char *path_of_descriptor(int fd)
{
	AUTO(free) char *link = xasprintf("/proc/self/fd/%d", fd);
	char path[PATH_MAX];
	ssize_t len = readlink(link, path, sizeof(path));

	return len > 0 && len < PATH_MAX ? xstrndup(path, (size_t)len) : NULL;
}
