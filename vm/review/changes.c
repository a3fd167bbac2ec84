#include "vm/review/changes.h"

#include <limits.h>

#include "util/bytes.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/git_dir.h"
#include "vm/mounts/git_text.h"
#include "vm/mounts/nodes.h"

struct search {
	struct changes *changes;
	struct folder *folder;
	const struct inventory *inventory;
	const struct pathspec *paths;
	struct err *err;
};

struct change *changes_add(struct changes *changes, const char *path, const struct host_stat *old)
{
	if (changes->count == changes->capacity) {
		changes->capacity = 2 * changes->capacity + 16;
		changes->items =
			xreallocarray(changes->items, changes->capacity, sizeof(*changes->items));
	}
	changes->items[changes->count] = (struct change){
		.path = xstrdup(path),
		.old_mode = old->mode & (S_IFMT | ACCESSPERMS),
		.old_size = old->size,
		.old_ctime = timespec_ns(old->ctime),
	};
	return &changes->items[changes->count++];
}

static struct change *add(const struct search *search, const char *path,
			  const struct host_stat *old, const struct listed *entry)
{
	struct change *change = changes_add(search->changes, path, old);
	const char *top = pathspec_covers(search->paths, path);

	if (entry) {
		change->new_mode = entry->mode;
		change->size = has_content(entry->mode) ? entry->size : 0;
		change->stamp = entry->stamp;
	}
	change->hold =
		hold_for_path(path, S_ISDIR(change->new_mode ? change->new_mode : old->mode));
	if (change->hold == HOLD_GIT_DATA && (!top || is_in_git_dir(top)))
		change->hold = HOLD_RUNS_CODE;
	if (change->new_mode && !has_content(change->new_mode) && !S_ISDIR(change->new_mode))
		change->hold = HOLD_SPECIAL;
	change->agreed = change->old_mode ? S_ISDIR(change->old_mode) && S_ISDIR(change->new_mode)
					  : !change->new_mode;
	if (change->agreed && change->old_mode != change->new_mode && top &&
	    change->hold <= HOLD_RUNS_CODE)
		change->hold = HOLD_DIR_MODE;
	return change;
}

/*
 * Adds the removal of all that the host has in dir and the guest has not listed. *kept is set if
 * something there is not the guest's to remove.
 */
static bool add_removals(const struct search *search, const char *dir, bool *kept)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct host_stat st;

	if (!folder_list(search->folder, dir, &paths, search->err))
		return false;
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];
		bool chosen = pathspec_covers(search->paths, path), keeps = false;

		if (listed_find(&search->inventory->entries, path) ||
		    skip_prefix(path_name(path), APPLY_DRAFT))
			continue;
		if (folder_judge(search->folder, path, false) != GLOB_NONE ||
		    !pathspec_reaches(search->paths, path)) {
			*kept = true;
			continue;
		}
		if (!folder_stat(search->folder, path, &st, search->err) ||
		    (S_ISDIR(st.mode) && !add_removals(search, path, &keeps)))
			return false;

		/* With no mode, it is a guest-only directory. */
		keeps |= !chosen || !st.mode;
		if (!keeps)
			add(search, path, &st, NULL);
		*kept |= keeps;
	}
	return true;
}

/* The host's file is not even examined, so that nothing shows whether there is one. */
static void add_hidden(const struct search *search, const struct listed *entry)
{
	if (entry->mode && pathspec_covers(search->paths, entry->path))
		add(search, entry->path, &(struct host_stat){ 0 }, entry)->hold = HOLD_HIDDEN;
}

/* Such a directory is no change, but the file that the guest removed to make room for it is. */
static bool add_guest_only(const struct search *search, const struct listed *entry, bool opaque)
{
	struct host_stat st;

	if (!opaque || folder_judge(search->folder, entry->path, false) != GLOB_NONE ||
	    !pathspec_covers(search->paths, entry->path))
		return true;
	if (!folder_stat(search->folder, entry->path, &st, search->err))
		return false;
	if (st.mode)
		add(search, entry->path, &st, NULL);
	return true;
}

static bool add_entry(const struct search *search, const struct listed *entry, bool opaque)
{
	bool chosen = pathspec_covers(search->paths, entry->path), kept = false;
	enum glob_kind kind = folder_judge(search->folder, entry->path, S_ISDIR(entry->mode));
	struct host_stat st;

	if (kind == GLOB_HIDE || is_apply_draft(entry->path)) {
		add_hidden(search, entry);
		return true;
	}
	if (kind == GLOB_GUEST_ONLY)
		return add_guest_only(search, entry, opaque);
	if (!pathspec_reaches(search->paths, entry->path))
		return true;
	if (!folder_stat(search->folder, entry->path, &st, search->err) ||
	    (S_ISDIR(st.mode) && (opaque || !S_ISDIR(entry->mode)) &&
	     !add_removals(search, entry->path, &kept)))
		return false;
	if (S_ISDIR(entry->mode) || (chosen && !kept))
		add(search, entry->path, &st, entry);
	else if (chosen && entry->mode)
		add(search, entry->path, &st, entry)->hold = HOLD_HIDDEN;
	return true;
}

static int by_path(const void *a, const void *b)
{
	return tree_compare(((const struct change *)a)->path, ((const struct change *)b)->path);
}

void changes_sort(struct changes *changes)
{
	if (changes->count)
		qsort(changes->items, changes->count, sizeof(*changes->items), by_path);
}

/* A directory that is not among the paths stays only as the way to something that is. */
static void drop_dead_ends(struct changes *changes, const struct pathspec *paths)
{
	size_t first = changes->count;

	for (size_t i = changes->count; i--;) {
		const struct change *change = &changes->items[i];

		if (pathspec_covers(paths, change->path) ||
		    (first < changes->count &&
		     tree_holds(change->path, changes->items[first].path)))
			changes->items[--first] = *change;
		else
			free(change->path);
	}
	changes->count -= first;
	if (first)
		memmove(changes->items, changes->items + first,
			changes->count * sizeof(*changes->items));
}

bool changes_find(struct changes *changes, struct folder *folder, const struct inventory *inventory,
		  const struct pathspec *paths, struct err *err)
{
	const struct search search = { changes, folder, inventory, paths, err };
	const char *opaque_top = NULL;

	for (size_t i = 0; i < inventory->entries.count; i++) {
		const struct listed *entry = &inventory->entries.items[i];

		if (!opaque_top || !tree_holds(opaque_top, entry->path))
			opaque_top = entry->opaque ? entry->path : NULL;
		if (!add_entry(&search, entry, opaque_top))
			return false;
	}
	changes_sort(changes);
	drop_dead_ends(changes, paths);
	return true;
}

bool change_needs_data(const struct change *change)
{
	return has_content(change->new_mode) && change->hold <= HOLD_RUNS_CODE;
}

static bool is_link_target(const char *data, uint64_t size)
{
	return size && size < GUEST_PATH_MAX && !memchr(data, '\0', size);
}

/* The text that the guest gets for a worktree's .git would break it on the host. */
static bool is_guests_git_pointer(const struct change *change)
{
	static const char start[] = GIT_POINTER_PREFIX GIT_DIRS_IN_GUEST "/";

	return streq(path_name(change->path), ".git") && change->size >= strlen(start) &&
	       memcmp(change->data, start, strlen(start)) == 0;
}

bool changes_take_data(struct changes *changes, const char *data, size_t len, struct err *err)
{
	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		if (!change_needs_data(change))
			continue;

		uint64_t size = len < sizeof(size) ? 0 : load_be64(data);

		change->vanished = size == COW_GONE;
		change->size = change->vanished ? 0 : size;
		if (len < sizeof(size) || len - sizeof(size) < change->size)
			return err_set(err, ERR_FAILED, "the guest sent less than it listed");
		change->data = data + sizeof(size);
		change->vanished |=
			S_ISLNK(change->new_mode) && !is_link_target(change->data, change->size);
		change->vanished |= is_guests_git_pointer(change);
		data += sizeof(size) + change->size;
		len -= sizeof(size) + change->size;
	}
	return true;
}

static bool may_be_same(const struct change *change)
{
	return change->data && !change->vanished && change->old_size == change->size &&
	       (S_ISLNK(change->old_mode) ? S_ISLNK(change->new_mode)
					  : change->old_mode == change->new_mode);
}

bool changes_compare(struct changes *changes, struct folder *folder, struct err *err)
{
	AUTO(buf_release) struct buf old = { 0 };

	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];

		if (!may_be_same(change))
			continue;
		buf_truncate(&old, 0);
		if (!folder_read(folder, change->path, change->old_mode, &old, err))
			return false;
		change->agreed = old.len == change->size &&
				 memcmp(buf_str(&old), change->data, old.len) == 0;
	}
	return true;
}

char change_letter(const struct change *change)
{
	if (!change->old_mode || !change->new_mode)
		return change->new_mode ? 'A' : 'D';
	return (change->old_mode ^ change->new_mode) & S_IFMT ? 'T' : 'M';
}

void changes_release(struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++) {
		free(changes->items[i].path);
		free(changes->items[i].saved_as);
		free(changes->items[i].merged);
	}
	free(changes->items);
	*changes = (struct changes){ 0 };
}
