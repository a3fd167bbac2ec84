/*
 * Writes changes to the host's folder: first the removals, directories last, and then the rest. No
 * check can come at the same instant as a write, so a file is never written over. It is moved
 * aside, and removed only if it then proves to be the version that the journal has.
 */
#include <fcntl.h>
#include <poll.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/file.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/abi.h"
#include "vm/mounts/nodes.h"
#include "vm/review/journal.h"
#include "vm/review/writer.h"

/* Old files are looked at again in batches, of at most so many in so many directories. */
#define ASIDE_MAX 1024
#define DIRS_MAX 64

/*
 * A program that is half-way through opening an old file shows as its writer only once it runs
 * again, and nothing tells that there is one. This is several turns of a busy scheduler.
 */
#define OPENING_MS 100

/* An old file, which has the draft name of its index. */
struct aside {
	struct change *change;
	int dir;
};

struct run {
	struct folder *folder;
	const struct apply_options *options;
	struct err *err;
	const char *beside; /* a path in the directory that is being written */
	int dir; /* -1, or the last of dirs */
	int dirs[DIRS_MAX];
	struct aside aside[ASIDE_MAX];
	size_t dir_count, aside_count;
	int64_t settled_at;
};

bool change_is_held(const struct change *change, const struct apply_options *options)
{
	return change->hold > (options->held ? HOLD_RUNS_CODE : HOLD_NONE) ||
	       (change->incomplete && !options->incomplete);
}

/* Another apply, or the user, may have been there since the changes were found. */
static bool has_moved_on(const struct change *change, const struct host_stat *now)
{
	if (S_ISDIR(change->old_mode) || !change->old_mode)
		return (now->mode ^ change->old_mode) & S_IFMT;
	return timespec_ns(now->ctime) != change->old_ctime || now->size != change->old_size;
}

static bool refuse_conflicts(struct changes *changes, struct folder *folder,
			     const struct apply_options *options, struct err *err)
{
	struct host_stat now;
	size_t conflicts = 0;

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		if (!change->due)
			continue;
		if (!folder_stat(folder, change->path, &now, err))
			return false;

		/* What such a program writes next would go to a file with no name. */
		change->has_writer =
			S_ISREG(now.mode) &&
			has_writer(folder_parent(folder, change->path), path_name(change->path));
		change->conflict |= change->has_writer || has_moved_on(change, &now);
		conflicts += change->conflict;
	}
	return !conflicts || options->force ||
	       err_set(err, ERR_CONFLICT, "the host has changed %zu of the files too", conflicts);
}

static struct short_text draft_name(size_t index)
{
	struct short_text name;

	snprintf(name.text, sizeof(name.text), index ? APPLY_DRAFT "%zu" : APPLY_DRAFT, index);
	return name;
}

static bool is_unsupported(int error)
{
	return error == EINVAL || error == ENOTSUP || error == ENOSYS;
}

static bool move_to_free_name(int dir, const char *from, const char *to)
{
	struct host_stat st;

	if (host_rename(dir, from, dir, to, GUEST_RENAME_NOREPLACE))
		return true;
	if (!is_unsupported(errno))
		return false;
	if (!host_stat(dir, to, &st))
		return renameat(dir, from, dir, to) == 0;
	errno = EEXIST;
	return false;
}

/*
 * On some file systems this takes three steps. If the host takes the name between them, it fails
 * with EEXIST, and what was there has the last draft name.
 */
static bool exchange(int dir, const char *draft, const char *name)
{
	const struct short_text spare = draft_name(ASIDE_MAX);

	if (host_rename(dir, draft, dir, name, GUEST_RENAME_EXCHANGE))
		return true;
	if (!is_unsupported(errno) || renameat(dir, name, dir, spare.text) < 0)
		return false;
	if (move_to_free_name(dir, draft, name))
		return renameat(dir, spare.text, dir, draft) == 0;

	int error = errno;

	move_to_free_name(dir, spare.text, name);
	errno = error;
	return false;
}

static bool is_version(int dir, const char *name, const struct version *expected,
		       bool ignore_writer)
{
	struct version found;

	return (ignore_writer || !has_writer(dir, name)) &&
	       version_read(dir, name, &found, NULL, NULL) && version_equals(&found, expected);
}

static bool leave_to_host(struct change *change)
{
	change->conflict = change->overtaken = true;
	change->agreed = false;
	return true;
}

/* If the host has written to the name again by now, there are two versions of its own to keep. */
static bool put_back(const struct run *run, struct change *change, int dir, const char *aside)
{
	const char *name = path_name(change->path);

	leave_to_host(change);
	change->touched = false;
	if (move_to_free_name(dir, aside, name))
		return true;
	if (is_version(dir, name, &change->written, false) && exchange(dir, aside, name) &&
	    is_version(dir, aside, &change->written, false)) {
		unlinkat(dir, aside, 0);
		return true;
	}
	change->touched = true;
	change->saved_as =
		xasprintf("%.*s.esq-%08x", (int)(name - change->path + MIN(strlen(name), 200)),
			  change->path, randombytes_random());
	return move_to_free_name(dir, aside, path_name(change->saved_as)) ||
	       folder_fail(run->folder, "put back", change->path, run->err);
}

static void note_aside(struct run *run, struct change *change)
{
	run->aside[run->aside_count++] = (struct aside){ change, run->dir };
	run->settled_at = now_ms() + OPENING_MS;
}

/* The guest is about to drop its copies, so the new names must be on the disk. */
static bool leave_dir(struct run *run)
{
	AUTO(close) int fd = run->dir < 0 ? -1 : openat(run->dir, ".", O_RDONLY | O_CLOEXEC);

	run->dir = -1;
	return fd < 0 || fsync(fd) == 0 || is_unsupported(errno) ||
	       folder_fail(run->folder, "write", run->beside, run->err);
}

static bool end_batch(struct run *run)
{
	bool done = leave_dir(run);

	while (ms_until(run->settled_at))
		poll(NULL, 0, ms_until(run->settled_at));
	for (size_t i = 0; i < run->aside_count; i++) {
		struct change *change = run->aside[i].change;
		const struct short_text name = draft_name(i);
		int dir = run->aside[i].dir;

		if (is_version(dir, name.text, &change->kept, change->has_writer))
			unlinkat(dir, name.text, 0);
		else
			done &= put_back(run, change, dir, name.text);
	}
	run->aside_count = 0;
	while (run->dir_count)
		close(run->dirs[--run->dir_count]);
	return done;
}

/* Leaves run->dir at -1 if the host has taken the directory away. */
static bool enter_dir(struct run *run, const char *path)
{
	size_t len = (size_t)(path_name(path) - path);

	if (run->dir >= 0 && run->aside_count < ASIDE_MAX &&
	    path_name(run->beside) == run->beside + len && strncmp(run->beside, path, len) == 0)
		return true;
	if (!(run->aside_count < ASIDE_MAX && run->dir_count < DIRS_MAX ? leave_dir(run)
									: end_batch(run)))
		return false;

	int dir = folder_parent(run->folder, path);

	run->beside = path;
	run->dir = dir < 0 ? -1 : fcntl(dir, F_DUPFD_CLOEXEC, 0);
	if (run->dir >= 0)
		run->dirs[run->dir_count++] = run->dir;
	return run->dir >= 0 || errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
	       folder_fail(run->folder, "write", path, run->err);
}

/* Most edits are caught here, before the name has shown anything else. */
static bool is_still_kept(const struct run *run, const struct change *change)
{
	const char *name = path_name(change->path);
	struct host_stat now;

	return host_stat(run->dir, name, &now) &&
	       (!has_moved_on(change, &now) ||
		is_version(run->dir, name, &change->kept, change->has_writer));
}

/* A directory that becomes a file is in the way of a rename, and a file in the way of a mkdir. */
static bool must_remove(const struct change *change)
{
	uint32_t old = change->kept.mode;

	return old && (!change->new_mode || S_ISDIR(old) != S_ISDIR(change->new_mode));
}

static bool remove_dir(const struct run *run, struct change *change)
{
	const char *name = path_name(change->path);
	AUTO(close) int inside = host_open_dir(run->dir, name);

	clear_drafts(inside);
	change->touched = unlinkat(run->dir, name, AT_REMOVEDIR) == 0;
	change->agreed = change->touched && !change->new_mode;
	if (change->touched)
		return true;
	if (errno == ENOENT || errno == ENOTDIR)
		return leave_to_host(change);
	if (errno != ENOTEMPTY && errno != EEXIST)
		return folder_fail(run->folder, "remove", change->path, run->err);

	/* It has something that is held back, and so is held back too. */
	change->hold = HOLD_HIDDEN;
	change->vanished = !change->new_mode;
	return true;
}

static bool remove_old(struct run *run, struct change *change)
{
	if (!enter_dir(run, change->path))
		return false;
	if (run->dir >= 0 && S_ISDIR(change->kept.mode))
		return remove_dir(run, change);
	if (run->dir < 0 || !is_still_kept(run, change))
		return leave_to_host(change);
	if (renameat(run->dir, path_name(change->path), run->dir,
		     draft_name(run->aside_count).text) < 0)
		return errno == ENOENT ? leave_to_host(change)
				       : folder_fail(run->folder, "remove", change->path, run->err);
	note_aside(run, change);
	change->touched = true;
	change->agreed = !change->new_mode;
	return true;
}

/* Only the host's own files get their owner and set-id bits back, and the second with the first. */
static bool set_mode(const struct run *run, const struct change *change, int fd)
{
	bool is_own = run->options->restores && fchown(fd, change->uid, change->gid) == 0;

	return fchmod(fd, change->new_mode & (is_own ? ALLPERMS : ACCESSPERMS)) == 0;
}

/* The content matters more, so a file system that takes no times is passed over. */
static void restore_time(const struct change *change, int dir, const char *name)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, change->mtime };

	utimensat(dir, name, times, AT_SYMLINK_NOFOLLOW);
}

static bool write_draft(const struct run *run, const struct change *change, const char *draft)
{
	if (S_ISLNK(change->new_mode)) {
		AUTO(free) char *target = xstrndup(change->data, change->size);

		return symlinkat(target, run->dir, draft) == 0;
	}
	if (!S_ISREG(change->new_mode))
		return host_make_special(run->dir, draft, change->new_mode);

	AUTO(close) int fd = openat(run->dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	return fd >= 0 && write_all(fd, change->data, change->size) && set_mode(run, change, fd) &&
	       fsync(fd) == 0 && close(take_fd(&fd)) == 0;
}

/* The name was free. Either the host has just used it, or what has it goes by another. */
static bool yield_name(const struct run *run, struct change *change)
{
	struct host_stat now;

	if (!folder_stat(run->folder, change->path, &now, run->err))
		return false;
	if (!now.mode)
		change->hold = HOLD_NAME_TAKEN;
	change->agreed = S_ISDIR(now.mode) && S_ISDIR(change->new_mode);
	return !now.mode || change->agreed || leave_to_host(change);
}

static bool put_file(struct run *run, struct change *change)
{
	const struct short_text draft = draft_name(run->aside_count);
	const char *name = path_name(change->path);
	bool replaces = change->kept.mode && !must_remove(change);
	struct host_stat st;

	unlinkat(run->dir, draft.text, 0);

	bool drafted = write_draft(run, change, draft.text);
	bool overtaken = drafted && replaces && !is_still_kept(run, change);

	if (drafted && run->options->restores)
		restore_time(change, run->dir, draft.text);

	/* Some file systems give a file the mode that they choose. */
	if (drafted && host_stat(run->dir, draft.text, &st))
		change->written.mode = st.mode;
	if (drafted && !overtaken &&
	    (replaces ? exchange : move_to_free_name)(run->dir, draft.text, name)) {
		if (replaces)
			note_aside(run, change);
		change->agreed = change->touched = true;
		return true;
	}

	int error = errno;

	unlinkat(run->dir, draft.text, 0);
	if (overtaken || error == ENOENT)
		return leave_to_host(change);
	if (replaces && error == EEXIST)
		return put_back(run, change, run->dir, draft_name(ASIDE_MAX).text);
	errno = error;
	return error == EEXIST ? yield_name(run, change)
			       : folder_fail(run->folder, "write", change->path, run->err);
}

static bool put_new(struct run *run, struct change *change)
{
	if (!enter_dir(run, change->path))
		return false;
	if (run->dir < 0)
		return leave_to_host(change);
	if (!S_ISDIR(change->new_mode))
		return put_file(run, change);
	if (mkdirat(run->dir, path_name(change->path),
		    (change->new_mode & ACCESSPERMS) | S_IRWXU) == 0) {
		change->agreed = change->touched = true;
		return true;
	}
	return errno == EEXIST ? yield_name(run, change)
			       : folder_fail(run->folder, "create", change->path, run->err);
}

static bool remove_all(struct run *run, struct changes *changes, bool dirs)
{
	for (size_t i = changes->count; i--;) {
		struct change *change = &changes->items[i];

		change->agreed |= change->due && !change->kept.mode && !change->new_mode;
		if (change->due && must_remove(change) && S_ISDIR(change->kept.mode) == dirs &&
		    !remove_old(run, change))
			return false;
	}
	return true;
}

static bool put_all(struct run *run, struct changes *changes)
{
	const char *taken = NULL;

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		if (!change->due || !change->new_mode || change->overtaken ||
		    change_is_held(change, run->options))
			continue;
		if (taken && tree_holds(taken, change->path))
			change->hold = HOLD_NAME_TAKEN;
		else if (!put_new(run, change))
			return false;
		else if (change->hold == HOLD_NAME_TAKEN)
			taken = change->path;
	}
	return true;
}

/* Last, since a mode may forbid writing there, and each write sets the time. */
static void restore_dirs(const struct run *run, const struct changes *changes)
{
	for (size_t i = changes->count; i--;) {
		const struct change *change = &changes->items[i];

		if (!change->touched || !S_ISDIR(change->new_mode))
			continue;

		AUTO(close) int fd =
			openat(folder_parent(run->folder, change->path), path_name(change->path),
			       O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

		restore_time(change, fd, ".");
		set_mode(run, change, fd);
	}
}

static bool write_changes(struct run *run, struct changes *changes)
{
	size_t overtaken = 0;
	bool done = remove_all(run, changes, false);

	done &= end_batch(run);
	done = done && remove_all(run, changes, true);
	done &= end_batch(run);
	folder_forget(run->folder);
	done = done && put_all(run, changes);
	done &= end_batch(run);
	if (run->options->restores)
		restore_dirs(run, changes);
	for (size_t i = 0; i < changes->count; i++)
		overtaken += changes->items[i].overtaken;
	return done &&
	       (!overtaken || err_set(run->err, ERR_CONFLICT,
				      "the host changed %zu of the files meanwhile", overtaken));
}

bool changes_apply(struct changes *changes, struct folder *folder, struct journal *journal,
		   const struct apply_options *options, struct err *err)
{
	AUTO(close) int lock = openat(folder->root, ".", O_RDONLY | O_CLOEXEC);
	struct run run = { folder, options, err, .dir = -1 };
	bool any_due = false;

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		change->due = change_is_pending(change) && !change_is_held(change, options);
		any_due |= change->due;
	}
	if (!any_due)
		return true;
	if (options->dry_run)
		return refuse_conflicts(changes, folder, options, err);

	/* Forks of one project take turns, where the file system has locks. */
	flock(lock, LOCK_EX);
	folder_forget(folder);

	/* The second look shows that what was kept is what had no conflict. */
	bool done = refuse_conflicts(changes, folder, options, err) &&
		    journal_keep(journal, changes, folder, err) &&
		    refuse_conflicts(changes, folder, options, err) && write_changes(&run, changes);

	journal_finish(journal, changes);
	return done;
}
