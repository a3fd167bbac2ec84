#include "agent/tasks/files/call.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/syscall.h>

bool refuse(struct call *call, int error, const char *why)
{
	call->why = why;
	errno = error;
	return false;
}

int open_path(const struct call *call, const char *path, int flags, mode_t mode)
{
	struct open_how how = {
		.flags = (unsigned)(flags | O_CLOEXEC),
		.mode = mode,
		.resolve = call->flags & FILE_NO_SYMLINKS ? RESOLVE_NO_SYMLINKS : 0,
	};

	return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));
}

int open_parent(const struct call *call, const char *path, const char **name)
{
	const char *last = strrchr(path, '/') + 1;
	AUTO(free) char *parent = xstrndup(path, (size_t)(last - path));

	*name = *last ? last : ".";
	return open_path(call, parent, O_PATH | O_DIRECTORY, 0);
}

enum file_kind kind_of(mode_t mode)
{
	if (S_ISREG(mode))
		return FILE_KIND_REGULAR;
	if (S_ISDIR(mode))
		return FILE_KIND_DIRECTORY;
	return S_ISLNK(mode) ? FILE_KIND_SYMLINK : FILE_KIND_OTHER;
}

bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

bool write_fully(int fd, const char *data, size_t len)
{
	for (ssize_t count; len; data += count, len -= (size_t)count)
		if ((count = write(fd, data, len)) < 0)
			return false;
	return true;
}

static enum file_kind entry_kind(int directory, const struct dirent *entry)
{
	struct stat info = { .st_mode = (mode_t)DTTOIF(entry->d_type) };

	if (entry->d_type == DT_UNKNOWN)
		fstatat(directory, entry->d_name, &info, AT_SYMLINK_NOFOLLOW);
	return kind_of(info.st_mode);
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a + 1, *(char *const *)b + 1);
}

DEFINE_AUTO(closedir, DIR *)

bool read_entries(int directory, size_t max, struct strlist *entries)
{
	AUTO(close) int copy = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(closedir) DIR *stream = copy < 0 ? NULL : fdopendir(copy);

	if (!stream)
		return false;
	take_fd(&copy);
	while (entries->count <= max) {
		errno = 0;

		const struct dirent *entry = readdir(stream);

		if (!entry && errno)
			return false;
		if (!entry)
			break;
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			strlist_printf(entries, "%c%s", entry_kind(directory, entry),
				       entry->d_name);
	}
	if (entries->count)
		qsort(entries->items, entries->count, sizeof(*entries->items), compare_names);
	return true;
}
