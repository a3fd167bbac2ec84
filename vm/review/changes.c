#include "vm/review/changes.h"

#include <limits.h>

#include "util/bytes.h"
#include "util/text.h"
#include "vm/mounts/nodes.h"

struct search {
	struct changes *changes;
	struct folder *folder;
	const struct inventory *inventory;
	const struct strlist *paths;
	struct err *err;
};

/* The chosen path that holds this one, or NULL. */
static const char *chosen_by(const struct search *search, const char *path)
{
	const char *best = search->paths->count ? NULL : "";

	for (size_t i = 0; i < search->paths->count; i++) {
		const char *top = search->paths->items[i];

		if (tree_holds(top, path) && (!best || strlen(top) > strlen(best)))
			best = top;
	}
	return best;
}

static bool leads_to_chosen(const struct search *search, const char *dir)
{
	for (size_t i = 0; i < search->paths->count; i++)
		if (tree_holds(dir, search->paths->items[i]))
			return true;
	return false;
}

static bool is_conflict(const struct search *search, const struct change *change)
{
	const struct listed *shadow = listed_find_above(&search->inventory->shadows, change->path);
	bool is_own = shadow && streq(shadow->path, change->path);

	if (!shadow || S_ISDIR(change->old_mode))
		return false;
	if (!change->old_mode)
		return is_own && shadow->existed && !S_ISDIR(change->new_mode);

	/* A file keeps its ctime when it arrives with a directory. */
	return change->old_ctime > shadow->stamp || (is_own && !shadow->existed) ||
	       folder_moved_at(search->folder, change->path) > shadow->stamp;
}

static struct change *add(const struct search *search, const char *path,
			  const struct host_stat *old, const struct listed *entry)
{
	struct changes *changes = search->changes;
	const char *top = chosen_by(search, path);

	if (changes->count == changes->capacity) {
		changes->capacity = 2 * changes->capacity + 16;
		changes->items =
			xreallocarray(changes->items, changes->capacity, sizeof(*changes->items));
	}

	struct change *change = &changes->items[changes->count++];

	*change = (struct change){
		.path = xstrdup(path),
		.old_mode = old->mode & (S_IFMT | ACCESSPERMS),
		.new_mode = entry ? entry->mode : 0,
		.old_size = old->size,
		.old_ctime = timespec_ns(old->ctime),
		.size = entry && has_content(entry->mode) ? entry->size : 0,
		.stamp = entry ? entry->stamp : 0,
		.hold = hold_for_path(path,
				      S_ISDIR(entry && entry->mode ? entry->mode : old->mode)),
	};
	if (change->hold == HOLD_GIT_DATA && (!top || is_in_git_dir(top)))
		change->hold = HOLD_RUNS_CODE;
	if (change->new_mode && !has_content(change->new_mode) && !S_ISDIR(change->new_mode))
		change->hold = HOLD_SPECIAL;
	change->agreed = change->old_mode ? S_ISDIR(change->old_mode) && S_ISDIR(change->new_mode)
					  : !change->new_mode;
	change->conflict = is_conflict(search, change);
	return change;
}

static bool is_off_limits(const struct search *search, const char *path)
{
	return folder_judge(search->folder, path) != GLOB_NONE;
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
		bool chosen = chosen_by(search, path), keeps = false;

		if (listed_find(&search->inventory->entries, path))
			continue;
		if (is_off_limits(search, path) || (!chosen && !leads_to_chosen(search, path))) {
			*kept = true;
			continue;
		}
		if (!folder_stat(search->folder, path, &st, search->err) ||
		    (S_ISDIR(st.mode) && !add_removals(search, path, &keeps)))
			return false;
		if (chosen && !keeps)
			add(search, path, &st, NULL);
		*kept |= keeps;
	}
	return true;
}

/* The host's file is not even examined, so that nothing shows whether there is one. */
static void add_hidden(const struct search *search, const struct listed *entry)
{
	if (entry->mode && chosen_by(search, entry->path))
		add(search, entry->path, &(struct host_stat){ 0 }, entry)->hold = HOLD_HIDDEN;
}

static bool add_entry(const struct search *search, const struct listed *entry, bool opaque)
{
	bool chosen = chosen_by(search, entry->path), kept = false;
	enum glob_kind kind = folder_judge(search->folder, entry->path);
	struct host_stat st;

	if (kind == GLOB_HIDE || strcasestr(entry->path, APPLY_DRAFT)) {
		add_hidden(search, entry);
		return true;
	}
	if (kind == GLOB_GUEST_ONLY || (!chosen && !leads_to_chosen(search, entry->path)))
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
	return tree_order(((const struct change *)a)->path, ((const struct change *)b)->path);
}

bool changes_find(struct changes *changes, struct folder *folder, const struct inventory *inventory,
		  const struct strlist *paths, struct err *err)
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
	if (changes->count)
		qsort(changes->items, changes->count, sizeof(*changes->items), by_path);
	return true;
}

bool change_needs_data(const struct change *change)
{
	return has_content(change->new_mode) && change->hold <= HOLD_RUNS_CODE;
}

static bool is_link_target(const char *data, uint64_t size)
{
	return size && size < PATH_MAX && !memchr(data, '\0', size);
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
	for (size_t i = 0; i < changes->count; i++)
		free(changes->items[i].path);
	free(changes->items);
	*changes = (struct changes){ 0 };
}
