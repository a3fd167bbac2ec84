#include "agent/cow/upper.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#include "agent/cow/in_use.h"

/* In the store. The overlay clears that directory when it is mounted. */
#define ASIDE "work/work/esq-%zu"
#define NO_REPLACE 1 /* RENAME_NOREPLACE */

static char *copy_name(const char *path, uint64_t stamp)
{
	return xasprintf("%" PRIu64 " %s", stamp, path);
}

void upper_add_copy(struct upper *upper, const char *path, uint64_t stamp)
{
	strlist_add_owned(&upper->copies, copy_name(path, stamp));
}

void upper_begin(struct upper *upper)
{
	strlist_sort_unique(&upper->copies);
	list_files_in_use(upper->layers, false, &upper->in_use);
}

void upper_end(struct upper *upper)
{
	strlist_release(&upper->copies);
	strlist_release(&upper->in_use);
	strlist_release(&upper->leaving);
	buf_release(&upper->states);
	free(upper->opened);
}

static bool is_in_use(const struct upper *upper, const char *path)
{
	for (size_t i = 0; i < upper->in_use.count; i++)
		if (is_at_or_below(upper->in_use.items[i], path))
			return true;
	return false;
}

/* Not the stamp, which changes when the file or another link to it is moved. */
struct state {
	uint64_t ino, mtime, size, mode;
};

static struct state state_of(const struct stat *st)
{
	return (struct state){ st->st_ino, time_ns(st->st_mtim), (uint64_t)st->st_size,
			       st->st_mode };
}

static bool has_state(int layer, const char *path, const void *expected)
{
	struct stat st;

	if (!stat_in(layer, path, &st))
		return false;

	struct state now = state_of(&st);

	return memcmp(&now, expected, sizeof(now)) == 0;
}

/* For all but a directory. What may hold work waits for remove_leaving. */
static void give_up_file(struct upper *upper, const char *path, const struct stat *st)
{
	AUTO(free) char *copy = copy_name(path, time_ns(st->st_ctim));
	struct state state = state_of(st);

	if (upper->needs_no_copies || is_whiteout(st)) {
		unlinkat(upper->layers->upper, path, 0);
	} else if (strlist_contains_sorted(&upper->copies, copy)) {
		strlist_add(&upper->leaving, path);
		buf_add(&upper->states, &state, sizeof(state));
	}
}

/* The kernel gives a lease only on a file that nobody else has open. */
static bool remove_if_idle(int store, const char *aside, const struct state *state)
{
	AUTO(close)
	int fd = S_ISREG(state->mode) ? openat(store, aside, O_RDONLY | O_CLOEXEC) : -1;

	return (fcntl(fd, F_SETLEASE, F_WRLCK) == 0 || errno != EAGAIN) &&
	       has_state(store, aside, state) && unlinkat(store, aside, 0) == 0;
}

/* A program may have used the name again, and then both files are its work. */
static void put_back(const struct layers *layers, const char *aside, const char *path)
{
	AUTO(free) char *beside = xasprintf("%s.esq-%d", path, getpid());

	if (syscall(SYS_renameat2, layers->store, aside, layers->upper, path, NO_REPLACE) < 0)
		syscall(SYS_renameat2, layers->store, aside, layers->upper, beside, NO_REPLACE);
}

/*
 * Until the refresh, programs still reach a file that has lost its name. So each is moved aside,
 * and removed only if it then proves to be closed and unchanged.
 */
static void remove_leaving(struct upper *upper)
{
	const struct layers *layers = upper->layers;
	const struct state *states = (const void *)upper->states.data;
	char *const *paths = upper->leaving.items;

	signal(SIGIO, SIG_IGN);
	for (size_t i = 0; i < upper->leaving.count; i++) {
		AUTO(free) char *aside = xasprintf(ASIDE, i);

		if (!has_state(layers->upper, paths[i], &states[i]) ||
		    renameat(layers->upper, paths[i], layers->store, aside) < 0)
			*paths[i] = '\0';
	}
	layers_refresh(upper->key);
	for (size_t i = 0; i < upper->leaving.count; i++) {
		AUTO(free) char *aside = xasprintf(ASIDE, i);

		if (*paths[i] && !remove_if_idle(layers->store, aside, &states[i]))
			put_back(layers, aside, paths[i]);
	}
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
	if (!has_xattr(layers->upper, dir, XATTR_REDIRECT))
		return true;
	if (!copy_up_tree(layers, dir))
		return false;
	mknodat(layers->store, UPPER_DETACHED, S_IFREG, 0);
	return make_opaque(layers, dir) && remove_xattr(layers, dir, XATTR_REDIRECT);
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

static bool may_reveal(struct upper *upper, const char *path, struct stat *st)
{
	return !is_in_use(upper, path) && clear_way_to(upper, path) &&
	       stat_in(upper->layers->upper, path, st);
}

void upper_reveal(struct upper *upper, const struct strlist *paths)
{
	const struct layers *layers = upper->layers;
	struct stat st;

	for (size_t i = paths->count; i--;)
		if (may_reveal(upper, paths->items[i], &st) && !S_ISDIR(st.st_mode))
			give_up_file(upper, paths->items[i], &st);
	remove_leaving(upper);
	for (size_t i = paths->count; i--;) {
		const char *path = paths->items[i];

		if (is_dir_in(layers->upper, path) && may_reveal(upper, path, &st) &&
		    is_dir_in(layers->lower, path) && unfold(layers, path))
			unlinkat(layers->upper, path, AT_REMOVEDIR);
	}
	layers_refresh(upper->key);
}

static void give_up_files(struct upper *upper, const char *path)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct stat st;

	if (!stat_in(upper->layers->upper, path, &st))
		return;
	if (S_ISDIR(st.st_mode))
		list_in(upper->layers->upper, path, &paths);
	else if (!is_in_use(upper, path))
		give_up_file(upper, path, &st);
	for (size_t i = 0; i < paths.count; i++)
		give_up_files(upper, paths.items[i]);
}

/* Returns whether a program is at work there, as any file that is left shows. */
static bool remove_dirs(const struct upper *upper, const char *path, struct strlist *kept)
{
	const struct layers *layers = upper->layers;
	AUTO(strlist_release) struct strlist paths = { 0 };
	bool is_dir = is_dir_in(layers->upper, path), busy = is_in_use(upper, path);

	if (is_dir)
		list_in(layers->upper, path, &paths);
	for (size_t i = 0; i < paths.count; i++)
		busy |= remove_dirs(upper, paths.items[i], kept);
	if (!*path || !stat_in(layers->upper, path, &(struct stat){ 0 }))
		return busy;
	if (!is_dir ||
	    (busy ? !is_merged_now(layers, path) : unlinkat(layers->upper, path, AT_REMOVEDIR) < 0))
		strlist_add(kept, path);
	return busy || !is_dir;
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

void upper_discard(struct upper *upper, const struct strlist *paths, struct strlist *kept)
{
	AUTO(strlist_release) struct strlist reached = { 0 };

	for (size_t i = 0; i < paths->count; i++) {
		const char *path = paths->items[i];
		bool is_reached = !has_link_above(upper->layers, path) && clear_way_to(upper, path);

		strlist_add(is_reached ? &reached : kept, path);
		if (is_reached)
			give_up_files(upper, path);
	}
	remove_leaving(upper);
	for (size_t i = 0; i < reached.count; i++)
		remove_dirs(upper, reached.items[i], kept);
	layers_refresh(upper->key);
}
