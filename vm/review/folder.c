#include "vm/review/folder.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/nodes.h"
#include "vm/review/holds.h"

#define READ_SIZE (64 * KIB)

static void close_last(struct folder *folder)
{
	free(take_ptr(&folder->last_dir));
	close_fd(&folder->last_fd);
}

void folder_forget(struct folder *folder)
{
	close_last(folder);
	for (size_t i = 0; i < FOLDER_LISTINGS; i++)
		strlist_release(&folder->listings[i].names);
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

static bool read_names(int dir, struct strlist *names)
{
	AUTO(close) int fd = openat(dir, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd >= 0 && read_dir_names(fd, names);
}

/* For an ASCII name, one lookup spares most file systems a listing. */
static bool heeds_case(int dir, const char *name)
{
	AUTO(free) char *other = xstrdup(name);
	struct host_stat st;

	for (char *at = other; *at; at++) {
		if (*at & 0x80)
			return false;
		if (isalpha((unsigned char)*at))
			*at ^= 'a' ^ 'A';
	}
	return !host_stat(dir, other, &st) && errno == ENOENT;
}

/* Whether the directory itself spells a name so, which a lookup has found there. */
static bool is_spelled_so(struct folder *folder, int dir, size_t depth, const char *name)
{
	struct spellings *listing = &folder->listings[depth % FOLDER_LISTINGS];
	struct host_stat st;

	if (heeds_case(dir, name) || !host_stat(dir, "", &st) ||
	    (listing->device == st.device && listing->ino == st.ino &&
	     strlist_contains_sorted(&listing->names, name)))
		return true;
	strlist_release(&listing->names);
	*listing = (struct spellings){ st.device, st.ino };
	if (!read_names(dir, &listing->names))
		return true;
	strlist_sort_unique(&listing->names);
	errno = ENOENT;
	return strlist_contains_sorted(&listing->names, name);
}

int folder_parent(struct folder *folder, const char *path)
{
	const char *slash = strrchr(path, '/');

	if (!slash)
		return folder->root;

	AUTO(free) char *dir = xstrndup(path, (size_t)(slash - path));

	if (folder->last_dir && streq(folder->last_dir, dir))
		return folder->last_fd;
	close_last(folder);

	AUTO(free) char *names = xstrdup(dir);
	AUTO(close) int fd = -1;
	char *rest = NULL;
	size_t depth = 0;

	folder->last_moved = 0;
	for (char *name = strtok_r(names, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) {
		int parent = fd < 0 ? folder->root : fd;
		AUTO(close) int next = host_open_dir(parent, name);

		if (next < 0 || !is_spelled_so(folder, parent, depth++, name))
			return -1;
		close_fd(&fd);
		fd = take_fd(&next);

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
	size_t depth = 0;

	for (const char *at = path; *at; at++)
		depth += *at == '/';
	if (dir >= 0 && host_stat(dir, path_name(path), st)) {
		if (!is_spelled_so(folder, dir, depth, path_name(path)) ||
		    (S_ISDIR(st->mode) && folder_judge(folder, path, true) == GLOB_GUEST_ONLY))
			*st = (struct host_stat){ 0 };
		return true;
	}
	*st = (struct host_stat){ 0 };
	return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
	       folder_fail(folder, "examine", path, err);
}

bool folder_name_is_taken(struct folder *folder, const char *path)
{
	AUTO(free) char *copy = xstrdup(path);
	struct host_stat st;

	while (folder_parent(folder, copy) < 0 && strchr(copy, '/'))
		*strrchr(copy, '/') = '\0';
	return folder_stat(folder, copy, &st, &(struct err){ 0 }) && !st.mode &&
	       host_stat(folder_parent(folder, copy), path_name(copy), &st);
}

static int open_in(struct folder *folder, const char *path, int flags)
{
	int dir = folder_parent(folder, path);

	return dir < 0 ? -1 : openat(dir, path_name(path), flags | O_NOFOLLOW | O_CLOEXEC);
}

bool folder_list(struct folder *folder, const char *path, struct strlist *paths, struct err *err)
{
	AUTO(close) int fd = open_in(folder, *path ? path : ".", O_RDONLY | O_DIRECTORY);
	AUTO(strlist_release) struct strlist names = { 0 };

	if (fd < 0 || !read_dir_names(fd, &names))
		return folder_fail(folder, "list", path, err);
	for (size_t i = 0; i < names.count; i++)
		strlist_printf(paths, "%s%s%s", path, *path ? "/" : "", names.items[i]);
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

enum glob_kind folder_judge(const struct folder *folder, const char *path, bool is_dir)
{
	AUTO(free) char *names = folder->globs.count ? xstrdup(path) : NULL;
	struct glob_state state = folder->globs.top;
	enum glob_kind strongest = GLOB_NONE;
	char *rest = NULL;

	for (char *name = names ? strtok_r(names, "/", &rest) : NULL; name;
	     name = strtok_r(NULL, "/", &rest)) {
		enum glob_kind kind = globs_step(&folder->globs, &state, name, &state);

		if (kind != GLOB_GUEST_ONLY || is_dir || path[name - names + strlen(name)])
			strongest = MAX(strongest, kind);
	}
	return strongest;
}

void clear_drafts(int dir)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	read_names(dir, &names);
	for (size_t i = 0; i < names.count; i++)
		if (skip_prefix(names.items[i], APPLY_DRAFT))
			unlinkat(dir, names.items[i], 0);
}
