#include "vm/review/folder.h"

#include <fcntl.h>
#include <limits.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/nodes.h"

#define READ_SIZE (64 * KIB)

void folder_forget(struct folder *folder)
{
	free(take_ptr(&folder->last_dir));
	close_fd(&folder->last_fd);
}

void folder_release(struct folder *folder)
{
	folder_forget(folder);
	free(folder->name);
	free(folder->host_path);
	free(folder->key);
	close_fd(&folder->root);
	globs_release(&folder->globs);
	*folder = FOLDER_INIT;
}

bool folder_fail(const struct folder *folder, const char *action, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf shown = { 0 };
	int error = errno;

	text_add_one_line(&shown, path);
	return err_sys(err, error, "cannot %s %s/%s", action, folder->host_path, buf_str(&shown));
}

/* A move sets a directory's ctime alone, while a name that comes or goes in it sets both times. */
static uint64_t moved_at(int dir)
{
	struct host_stat st;

	if (!host_stat(dir, ".", &st) || timespec_ns(st.ctime) == timespec_ns(st.mtime))
		return 0;
	return timespec_ns(st.ctime);
}

int folder_parent(struct folder *folder, const char *path)
{
	const char *slash = strrchr(path, '/');

	if (!slash)
		return folder->root;

	AUTO(free) char *dir = xstrndup(path, (size_t)(slash - path));

	if (folder->last_dir && streq(folder->last_dir, dir))
		return folder->last_fd;
	folder_forget(folder);

	AUTO(free) char *names = xstrdup(dir);
	AUTO(close) int fd = -1;
	char *rest = NULL;

	folder->last_moved = 0;
	for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		int next = host_open_dir(fd < 0 ? folder->root : fd, name);

		if (next < 0)
			return -1;
		close_fd(&fd);
		fd = next;

		uint64_t moved = moved_at(fd);

		folder->last_moved = MAX(folder->last_moved, moved);
	}
	folder->last_dir = take_ptr(&dir);
	folder->last_fd = take_fd(&fd);
	return folder->last_fd;
}

uint64_t folder_moved_at(struct folder *folder, const char *path)
{
	return strchr(path, '/') && folder_parent(folder, path) >= 0 ? folder->last_moved : 0;
}

bool folder_stat(struct folder *folder, const char *path, struct host_stat *st, struct err *err)
{
	int dir = folder_parent(folder, path);

	if (dir >= 0 && host_stat(dir, path_name(path), st))
		return true;
	*st = (struct host_stat){ 0 };
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
	       folder_fail(folder, "examine", path, err);
}

static int open_in(struct folder *folder, const char *path, int flags)
{
	int dir = folder_parent(folder, path);

	return dir < 0 ? -1 : openat(dir, path_name(path), flags | O_NOFOLLOW | O_CLOEXEC);
}

bool folder_list(struct folder *folder, const char *path, struct strlist *paths, struct err *err)
{
	AUTO(close) int fd = open_in(folder, path, O_RDONLY | O_DIRECTORY);
	AUTO(strlist_release) struct strlist names = { 0 };

	if (fd < 0 || !read_dir_names(fd, &names))
		return folder_fail(folder, "list", path, err);
	for (size_t i = 0; i < names.count; i++)
		strlist_printf(paths, "%s/%s", path, names.items[i]);
	strlist_sort_unique(paths);
	return true;
}

static ssize_t read_link(struct folder *folder, const char *path, struct buf *out)
{
	ssize_t len = readlinkat(folder_parent(folder, path), path_name(path),
				 buf_reserve(out, PATH_MAX), PATH_MAX);

	buf_commit(out, len > 0 ? (size_t)len : 0);
	return len;
}

bool folder_read(struct folder *folder, const char *path, uint32_t mode, struct buf *out,
		 struct err *err)
{
	if (S_ISLNK(mode))
		return read_link(folder, path, out) >= 0 || folder_fail(folder, "read", path, err);

	AUTO(close) int fd = open_in(folder, path, O_RDONLY | O_NONBLOCK);
	ssize_t len = -1;

	while (fd >= 0 && (len = read(fd, buf_reserve(out, READ_SIZE), READ_SIZE)) > 0)
		buf_commit(out, (size_t)len);
	return len == 0 || folder_fail(folder, "read", path, err);
}

enum glob_kind folder_judge(const struct folder *folder, const char *path)
{
	AUTO(free) char *names = folder->globs.count ? xstrdup(path) : NULL;
	struct glob_state state = folder->globs.top;
	enum glob_kind strongest = GLOB_NONE;
	char *rest = NULL;

	for (char *name = names ? strtok_r(names, "/", &rest) : NULL; name;
	     name = strtok_r(NULL, "/", &rest)) {
		enum glob_kind kind = globs_step(&folder->globs, &state, name, &state);

		strongest = MAX(strongest, kind);
	}
	return strongest;
}
