#include "util/files.h"

#include <dirent.h>
#include <fcntl.h>

#include "util/os.h"
#include "util/text.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

DEFINE_AUTO(closedir, DIR *)

static bool make_dir(const char *path)
{
	struct stat st;

	if (mkdir(path, 0700) == 0)
		return true;

	int cause = errno;

	if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
		return true;
	errno = cause == EEXIST ? ENOTDIR : cause;
	return false;
}

bool make_dirs(const char *path, struct err *err)
{
	if (make_dir(path))
		return true;
	if (errno == ENOENT) {
		AUTO(free) char *parent = path_parent(path);

		if (*path && !streq(parent, path) && !make_dirs(parent, err))
			return false;
		if (make_dir(path))
			return true;
	}
	return err_sys(err, errno, "cannot create the directory %s", path);
}

bool read_dir_names(int fd, struct strlist *names)
{
	AUTO(close) int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	AUTO(closedir) DIR *dir = copy < 0 ? NULL : fdopendir(copy);

	if (!dir)
		return false;
	take_fd(&copy);
	for (;;) {
		errno = 0;

		const struct dirent *entry = readdir(dir);

		if (!entry)
			return errno == 0;
		if (!streq(entry->d_name, ".") && !streq(entry->d_name, ".."))
			strlist_add(names, entry->d_name);
	}
}

bool list_dir(const char *path, struct strlist *names, struct err *err)
{
	AUTO(close) int fd = open(path, OPEN_DIRECTORY);

	if (fd < 0 && errno == ENOENT)
		return true;
	if (fd < 0 || !read_dir_names(fd, names))
		return err_sys(err, errno, "cannot list %s", path);
	strlist_sort_unique(names);
	return true;
}

/* A walk that follows no symlink and passes over whatever vanishes. Failures set errno. */
struct walk {
	bool (*visit)(struct walk *walk, int dir, const char *name, const struct stat *st);
	bool unlocks_directories;
	uint64_t bytes;
};

static bool walk_tree(struct walk *walk, int dir, const char *name);

static bool walk_children(struct walk *walk, int parent, const char *name)
{
	AUTO(close) int dir = openat(parent, name, OPEN_DIRECTORY | O_NOFOLLOW);
	AUTO(strlist_release) struct strlist names = { 0 };
	int first_errno = 0;

	if (dir < 0 || !read_dir_names(dir, &names))
		return false;
	for (size_t i = 0; i < names.count; i++)
		if (!walk_tree(walk, dir, names.items[i]) && !first_errno)
			first_errno = errno;
	errno = first_errno;
	return !first_errno;
}

/* Visits a directory after its children. */
static bool walk_tree(struct walk *walk, int dir, const char *name)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0)
		return errno == ENOENT;
	if (S_ISDIR(st.st_mode)) {
		if (walk->unlocks_directories && (st.st_mode & S_IRWXU) != S_IRWXU)
			fchmodat(dir, name, S_IRWXU, AT_SYMLINK_NOFOLLOW);
		if (!walk_children(walk, dir, name))
			return errno == ENOENT;
	}
	return walk->visit(walk, dir, name, &st) || errno == ENOENT;
}

static bool remove_entry(struct walk *walk, int dir, const char *name, const struct stat *st)
{
	(void)walk;
	return unlinkat(dir, name, S_ISDIR(st->st_mode) ? AT_REMOVEDIR : 0) == 0;
}

bool remove_tree(const char *path, struct err *err)
{
	struct walk walk = { .visit = remove_entry, .unlocks_directories = true };
	AUTO(free) char *name = xstrdup(path);

	/* With a final slash, even a symlink would count as a directory. */
	for (size_t len = strlen(name); len > 1 && name[len - 1] == '/'; len--)
		name[len - 1] = '\0';
	return walk_tree(&walk, AT_FDCWD, name) || err_sys(err, errno, "cannot remove %s", path);
}

static bool measure_entry(struct walk *walk, int dir, const char *name, const struct stat *st)
{
	(void)dir;
	(void)name;
	walk->bytes += (uint64_t)st->st_blocks * 512;
	return true;
}

uint64_t tree_size(const char *path)
{
	struct walk walk = { .visit = measure_entry };

	walk_tree(&walk, AT_FDCWD, path);
	return walk.bytes;
}

static bool sync_at(int dir, const char *name)
{
	AUTO(close) int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);

	/* Some file systems cannot sync a directory. */
	return fd >= 0 && (os_sync(fd) || errno == EINVAL);
}

bool sync_path(const char *path, struct err *err)
{
	return sync_at(AT_FDCWD, path) || err_sys(err, errno, "cannot sync %s", path);
}

static bool sync_entry(struct walk *walk, int dir, const char *name, const struct stat *st)
{
	(void)walk;
	return !(S_ISREG(st->st_mode) || S_ISDIR(st->st_mode)) || sync_at(dir, name);
}

bool sync_tree(const char *path, struct err *err)
{
	struct walk walk = { .visit = sync_entry };

	return (path_exists(path) && walk_tree(&walk, AT_FDCWD, path)) ||
	       err_sys(err, errno, "cannot sync %s", path);
}

bool list_dir_paths(const char *dir, const char *prefix, struct strlist *paths, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!list_dir(dir, &names, err))
		return false;
	for (size_t i = 0; i < names.count; i++)
		if (strncmp(names.items[i], prefix, strlen(prefix)) == 0)
			strlist_add_owned(paths, path_join(dir, names.items[i]));
	return true;
}
