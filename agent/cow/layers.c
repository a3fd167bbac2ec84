#include "agent/cow/layers.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/xattr.h>
#include <time.h>

bool layers_open_store(struct layers *layers, const char *key)
{
	AUTO(free) char *store = xasprintf(COW_STORE_DIR "/%s", key);
	AUTO(free) char *run = xasprintf(COW_RUN_DIR "/%s", key);

	return (layers->store = open_dir_in(AT_FDCWD, store)) >= 0 &&
	       (layers->run = open_dir_in(AT_FDCWD, run)) >= 0 &&
	       (layers->upper = open_dir_in(layers->store, "upper")) >= 0;
}

bool layers_open(struct layers *layers, const char *key)
{
	return layers_open_store(layers, key) &&
	       (layers->lower = open_dir_in(layers->run, COW_LOWER "/.")) >= 0 &&
	       (layers->view = open_dir_in(layers->run, COW_VIEW)) >= 0;
}

void layers_lock(const struct layers *layers)
{
	flock(layers->store, LOCK_EX);
}

void layers_close(struct layers *layers)
{
	/* A task that was forked meanwhile has the descriptor too. */
	if (layers->store >= 0)
		flock(layers->store, LOCK_UN);
	close_fd(&layers->store);
	close_fd(&layers->run);
	close_fd(&layers->upper);
	close_fd(&layers->lower);
	close_fd(&layers->view);
}

/* A remount that changes nothing still empties the file system's cache of names. */
void layers_refresh(const char *key)
{
	AUTO(free) char *view = xasprintf(COW_RUN_DIR "/%s/" COW_VIEW, key);

	mount(NULL, view, NULL, MS_REMOUNT | MS_NOSUID | MS_NODEV | MS_NOATIME, NULL);
}

void layers_list_mounted(struct strlist *keys)
{
	AUTO(close) int runs = open_dir_in(AT_FDCWD, COW_RUN_DIR);

	list_in(runs, "", keys);
}

bool stat_in(int layer, const char *path, struct stat *st)
{
	return fstatat(layer, *path ? path : ".", st, AT_SYMLINK_NOFOLLOW) == 0;
}

bool is_dir_in(int layer, const char *path)
{
	struct stat st;

	return stat_in(layer, path, &st) && S_ISDIR(st.st_mode);
}

int open_dir_in(int layer, const char *path)
{
	return openat(layer, *path ? path : ".", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool list_in(int layer, const char *path, struct strlist *paths)
{
	int fd = open_dir_in(layer, path);
	DIR *dir = fd < 0 ? NULL : fdopendir(fd);

	if (!dir)
		return false;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			strlist_printf(paths, "%s%s%s", path, *path ? "/" : "", entry->d_name);
	closedir(dir);
	return true;
}

char *path_in(int layer, const char *path)
{
	return xasprintf("/proc/self/fd/%d/%s", layer, path);
}

bool has_xattr(int layer, const char *path, const char *name)
{
	AUTO(free) char *full = path_in(layer, path);

	return lgetxattr(full, name, NULL, 0) >= 0;
}

/* By a descriptor, since the name may be a whiteout's by now, which has no attributes either. */
bool is_merged_dir(int upper, const char *path, const struct stat *st)
{
	AUTO(close) int dir = S_ISDIR(st->st_mode) ? open_dir_in(upper, path) : -1;

	return dir >= 0 && fgetxattr(dir, XATTR_OPAQUE, NULL, 0) < 0 &&
	       fgetxattr(dir, XATTR_REDIRECT, NULL, 0) < 0;
}

void wait_for_tick(void)
{
	struct timespec tick;

	clock_getres(CLOCK_REALTIME_COARSE, &tick);
	nanosleep(&tick, NULL);
}

bool is_at_or_below(const char *path, const char *top)
{
	size_t len = strlen(top);

	return !len || (strncmp(path, top, len) == 0 && (!path[len] || path[len] == '/'));
}

bool read_to_end(int fd, struct buf *out)
{
	ssize_t len;

	while ((len = read(fd, buf_reserve(out, 16 * KIB), 16 * KIB)) > 0)
		buf_commit(out, (size_t)len);
	return len == 0;
}
