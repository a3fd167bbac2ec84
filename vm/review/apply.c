/* Writes changes to the host's folder: first the removals, deepest first, and then the rest. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/nodes.h"
#include "vm/review/changes.h"

bool change_is_held(const struct change *change, const struct apply_options *options)
{
	return change->hold > (options->held ? HOLD_RUNS_CODE : HOLD_NONE);
}

static bool is_due(const struct change *change, const struct apply_options *options)
{
	return change_is_pending(change) && !change_is_held(change, options);
}

/* Another apply, or the user, may have been there since the changes were found. */
static bool has_moved_on(const struct change *change, const struct host_stat *now)
{
	if (S_ISDIR(change->old_mode) || !change->old_mode)
		return (now->mode ^ change->old_mode) & S_IFMT;
	return timespec_ns(now->ctime) != change->old_ctime;
}

static bool refuse_conflicts(struct changes *changes, struct folder *folder,
			     const struct apply_options *options, struct err *err)
{
	struct host_stat now;
	size_t conflicts = 0;

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		if (!is_due(change, options))
			continue;
		if (!folder_stat(folder, change->path, &now, err))
			return false;
		change->conflict |= has_moved_on(change, &now);
		conflicts += change->conflict;
	}
	return !conflicts || options->force ||
	       err_set(err, ERR_CONFLICT, "the host has changed %zu of the files too", conflicts);
}

/* A directory that becomes a file is in the way of a rename, and a file in the way of a mkdir. */
static bool must_remove(const struct change *change)
{
	return change->old_mode &&
	       (!change->new_mode || S_ISDIR(change->old_mode) || S_ISDIR(change->new_mode));
}

static bool remove_old(struct change *change, struct folder *folder, struct err *err)
{
	bool is_dir = S_ISDIR(change->old_mode);
	int dir = folder_parent(folder, change->path);

	if (dir >= 0 && is_dir) {
		AUTO(close) int inside = host_open_dir(dir, path_name(change->path));

		unlinkat(inside, APPLY_DRAFT, 0);
	}
	if (dir >= 0 && unlinkat(dir, path_name(change->path), is_dir ? AT_REMOVEDIR : 0) == 0) {
		change->agreed = !change->new_mode;
		return true;
	}

	/* It has something that is held back, and so is held back too. */
	if (errno == ENOTEMPTY || errno == EEXIST) {
		change->hold = HOLD_HIDDEN;
		change->vanished = !change->new_mode;
		return true;
	}
	return folder_fail(folder, "remove", change->path, err);
}

static bool write_draft(const struct change *change, int dir)
{
	if (S_ISLNK(change->new_mode)) {
		AUTO(free) char *target = xstrndup(change->data, change->size);

		return symlinkat(target, dir, APPLY_DRAFT) == 0;
	}

	AUTO(close) int fd =
		openat(dir, APPLY_DRAFT, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd >= 0 && write_all(fd, change->data, change->size) &&
	       fchmod(fd, change->new_mode & ACCESSPERMS) == 0 && fsync(fd) == 0 &&
	       close(take_fd(&fd)) == 0;
}

static bool put_new(struct change *change, struct folder *folder, struct err *err)
{
	const char *name = path_name(change->path);
	int dir = folder_parent(folder, change->path);

	if (dir < 0)
		return folder_fail(folder, "write", change->path, err);
	if (S_ISDIR(change->new_mode)) {
		change->agreed =
			mkdirat(dir, name, (change->new_mode & ACCESSPERMS) | S_IRWXU) == 0;
		return change->agreed || folder_fail(folder, "create", change->path, err);
	}
	unlinkat(dir, APPLY_DRAFT, 0);
	change->agreed = write_draft(change, dir) && renameat(dir, APPLY_DRAFT, dir, name) == 0;
	if (change->agreed)
		return true;
	folder_fail(folder, "write", change->path, err);
	unlinkat(dir, APPLY_DRAFT, 0);
	return false;
}

bool changes_apply(struct changes *changes, struct folder *folder,
		   const struct apply_options *options, struct err *err)
{
	AUTO(close) int lock = openat(folder->root, ".", O_RDONLY | O_CLOEXEC);

	/* Forks of one project take turns, where the file system has locks. */
	flock(lock, LOCK_EX);
	folder_forget(folder);
	if (!refuse_conflicts(changes, folder, options, err))
		return false;
	for (size_t i = changes->count; i--;)
		if (is_due(&changes->items[i], options) && must_remove(&changes->items[i]) &&
		    !remove_old(&changes->items[i], folder, err))
			return false;
	folder_forget(folder);
	for (size_t i = 0; i < changes->count; i++)
		if (is_due(&changes->items[i], options) && changes->items[i].new_mode &&
		    !put_new(&changes->items[i], folder, err))
			return false;
	return true;
}
