#include "agent/cow/upper.h"

#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/xattr.h>

#include "agent/cow/in_use.h"

void upper_begin(struct upper *upper)
{
	list_files_in_use(upper->layers, false, &upper->in_use);
}

void upper_end(struct upper *upper)
{
	strlist_release(&upper->in_use);
	tdestroy(upper->restamped, free);
	free(upper->opened);
}

static bool is_in_use(const struct upper *upper, const char *path)
{
	for (size_t i = 0; i < upper->in_use.count; i++)
		if (is_at_or_below(upper->in_use.items[i], path))
			return true;
	return false;
}

static int by_inode(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(ino_t));
}

/* Call right before removing it, since a program may write it at any time. */
static bool is_new_work(struct upper *upper, const struct stat *st)
{
	if (S_ISDIR(st->st_mode) || is_whiteout(st) ||
	    tfind(&st->st_ino, &upper->restamped, by_inode))
		return false;
	if (time_ns(st->st_ctim) > upper->newest)
		return true;
	if (st->st_nlink > 1)
		tsearch(memcpy(xmalloc(sizeof(ino_t)), &st->st_ino, sizeof(ino_t)),
			&upper->restamped, by_inode);
	return false;
}

static bool make_opaque(const struct layers *layers, const char *dir)
{
	AUTO(close) int fd = open_dir_in(layers->upper, dir);

	return fsetxattr(fd, XATTR_OPAQUE, "y", 1, 0) == 0;
}

static bool remove_xattr(const struct layers *layers, const char *dir, const char *name)
{
	AUTO(close) int fd = open_dir_in(layers->upper, dir);

	return fremovexattr(fd, name) == 0 || errno == ENODATA;
}

/* Setting a file's times to what they are makes the overlay copy it. */
static bool copy_up_tree(const struct layers *layers, const char *dir)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct stat st, copy;

	if (!list_in(layers->view, dir, &paths))
		return false;
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (!stat_in(layers->view, path, &st))
			continue;
		if (!stat_in(layers->upper, path, &copy) &&
		    utimensat(layers->view, path, (struct timespec[]){ st.st_atim, st.st_mtim },
			      AT_SYMLINK_NOFOLLOW) < 0)
			return false;
		if (S_ISDIR(st.st_mode) && !copy_up_tree(layers, path))
			return false;
	}
	return true;
}

bool upper_detach_renamed(const struct layers *layers, const char *dir)
{
	return !has_xattr(layers->upper, dir, XATTR_REDIRECT) ||
	       (copy_up_tree(layers, dir) && make_opaque(layers, dir) &&
		remove_xattr(layers, dir, XATTR_REDIRECT));
}

/* Hides the host's file at the path by itself, as the opaque directory above it has so far. */
static bool keep_covering(const struct layers *layers, const char *path)
{
	struct stat st;

	if (!stat_in(layers->upper, path, &st))
		return mknodat(layers->upper, path, S_IFCHR, 0) == 0;
	return !S_ISDIR(st.st_mode) || has_xattr(layers->upper, path, XATTR_REDIRECT) ||
	       make_opaque(layers, path);
}

/* Turns an opaque directory into a merged one that looks the same. */
static bool unfold(const struct layers *layers, const char *dir)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (!upper_detach_renamed(layers, dir))
		return false;
	if (!has_xattr(layers->upper, dir, XATTR_OPAQUE))
		return true;
	list_in(layers->lower, dir, &paths);
	for (size_t i = 0; i < paths.count; i++)
		if (!keep_covering(layers, paths.items[i]))
			return false;
	return remove_xattr(layers, dir, XATTR_OPAQUE);
}

/* The overlay gives one link to a directory that it merges. */
static bool is_merged_now(const struct layers *layers, const char *dir)
{
	struct stat st;

	return stat_in(layers->view, dir, &st) && st.st_nlink == 1 &&
	       !has_xattr(layers->upper, dir, XATTR_OPAQUE) &&
	       !has_xattr(layers->upper, dir, XATTR_REDIRECT);
}

static bool remake_removed_dir(const struct layers *layers, const char *dir)
{
	struct stat st;

	return stat_in(layers->lower, dir, &st) && unlinkat(layers->upper, dir, 0) == 0 &&
	       mkdirat(layers->upper, dir, st.st_mode & 07777) == 0 &&
	       fchownat(layers->upper, dir, st.st_uid, st.st_gid, AT_SYMLINK_NOFOLLOW) == 0 &&
	       make_opaque(layers, dir);
}

static bool open_one(const struct upper *upper, const char *dir)
{
	struct stat st;

	if (!stat_in(upper->layers->upper, dir, &st))
		return true;
	if (is_whiteout(&st))
		return remake_removed_dir(upper->layers, dir) && unfold(upper->layers, dir);
	if (!S_ISDIR(st.st_mode))
		return false;
	return is_in_use(upper, dir) ? is_merged_now(upper->layers, dir)
				     : unfold(upper->layers, dir);
}

/* Makes sure that no directory above the path hides what the host has there. */
static bool clear_way_to(struct upper *upper, const char *path)
{
	const char *slash = strrchr(path, '/');
	struct stat st;

	if (!slash || !stat_in(upper->layers->lower, path, &st))
		return true;

	AUTO(free) char *parent = xstrndup(path, (size_t)(slash - path));

	if (upper->opened && strcmp(upper->opened, parent) == 0)
		return true;
	for (slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		AUTO(free) char *dir = xstrndup(path, (size_t)(slash - path));

		if (!open_one(upper, dir))
			return false;
	}
	free(upper->opened);
	upper->opened = take_ptr(&parent);
	return true;
}

bool upper_reveal(struct upper *upper, const char *path)
{
	const struct layers *layers = upper->layers;
	struct stat st;

	if (is_in_use(upper, path) || !clear_way_to(upper, path) ||
	    !stat_in(layers->upper, path, &st))
		return false;
	if (!S_ISDIR(st.st_mode))
		return !is_new_work(upper, &st) && unlinkat(layers->upper, path, 0) == 0;
	return is_dir_in(layers->lower, path) && unfold(layers, path) &&
	       unlinkat(layers->upper, path, AT_REMOVEDIR) == 0;
}

/* Returns whether a program is at work there. */
static bool remove_unused(struct upper *upper, const char *path, struct strlist *kept)
{
	const struct layers *layers = upper->layers;
	AUTO(strlist_release) struct strlist paths = { 0 };
	bool is_dir = is_dir_in(layers->upper, path), busy = is_in_use(upper, path);
	struct stat st;

	if (is_dir)
		list_in(layers->upper, path, &paths);
	for (size_t i = 0; i < paths.count; i++)
		busy |= remove_unused(upper, paths.items[i], kept);
	if (!*path || !stat_in(layers->upper, path, &st))
		return busy;
	busy = busy || is_new_work(upper, &st);
	if (busy ? !is_dir || !is_merged_now(layers, path)
		 : unlinkat(layers->upper, path, is_dir ? AT_REMOVEDIR : 0) < 0)
		strlist_add(kept, path);
	return busy;
}

static bool has_link_above(const struct layers *layers, const char *path)
{
	struct stat st;

	for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
		AUTO(free) char *dir = xstrndup(path, (size_t)(slash - path));

		if (stat_in(layers->upper, dir, &st) && S_ISLNK(st.st_mode))
			return true;
	}
	return false;
}

void upper_discard(struct upper *upper, const char *path, struct strlist *kept)
{
	if (!has_link_above(upper->layers, path) && clear_way_to(upper, path))
		remove_unused(upper, path, kept);
	else
		strlist_add(kept, path);
}
