#include "agent/small_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "util/mem.h"

bool read_start(const char *path, char *text, unsigned size)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t len = read(fd, text, size - 1);

	text[MAX(len, 0)] = '\0';
	return len > 0;
}

bool read_whole(int folder, const char *name, struct buf *content)
{
	AUTO(close) int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct stat st;

	if (fd < 0 || fstat(fd, &st) < 0)
		return false;
	errno = EFBIG;

	size_t size = (size_t)st.st_size;
	ssize_t len = size <= 64 * MIB ? read(fd, buf_reserve(content, size), size) : -1;

	if (len >= 0)
		buf_commit(content, (size_t)len);
	return len >= 0;
}

void set_kernel_value(const char *path, const char *value)
{
	AUTO(close) int fd = open(path, O_WRONLY | O_CLOEXEC);

	(void)!write(fd, value, strlen(value));
}

void make_parents(char *path)
{
	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0755);
		*slash = '/';
	}
}

bool replace_file(const char *path, const struct buf *content, mode_t mode)
{
	AUTO(free) char *temporary = xasprintf("%s.new", path);

	make_parents(temporary);

	AUTO(close) int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);

	return fd >= 0 && write(fd, content->data, content->len) == (ssize_t)content->len &&
	       rename(temporary, path) == 0;
}
