/* An undo is an apply of what a journal entry has kept, and a redo is the undo of an undo. */
#include <stdio.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/guest/host_path.h"
#include "vm/mounts/nodes.h"
#include "vm/review/session.h"

static bool is_meant(const struct origin *origin, const struct undo_request *request)
{
	if (origin->is_undo != request->redo ||
	    (request->mount && !streq(origin->mount, request->mount)))
		return false;
	if (request->sandbox)
		return origin->sandbox && streq(origin->sandbox, request->sandbox);
	if (request->folder)
		return streq(origin->folder, request->folder);
	return request->cwd && (path_is_within(request->cwd, origin->folder) ||
				(origin->cwd && streq(origin->cwd, request->cwd)));
}

/* Returns the entry's path. */
static char *load_newest(struct entry *entry, const struct journal *journal,
			 const struct undo_request *request, struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	if (!journal_list(journal, &paths, err))
		return NULL;
	for (size_t i = paths.count; i--; entry_release(entry)) {
		if (!entry_load(entry, paths.items[i], err))
			return NULL;
		if (is_meant(&entry->origin, request))
			return xstrdup(paths.items[i]);
	}
	err_set(err, ERR_NOT_FOUND, "there is no %s",
		request->redo ? "undo to take back" : "apply to undo");
	err_hint(err, "run this in the folder, or name the sandbox; the last %d are kept",
		 JOURNAL_MAX_ENTRIES);
	return NULL;
}

static struct change *add_change(struct review *review, const char *path, uint32_t new_mode,
				 struct err *err)
{
	struct host_stat now;

	if (!folder_stat(&review->folder, path, &now, err))
		return NULL;

	struct change *change = changes_add(&review->changes, path, &now);

	change->new_mode = new_mode;
	change->uid = change->gid = (uint32_t)-1;
	change->mtime.tv_nsec = UTIME_OMIT;
	return change;
}

static bool add_step(struct review *review, const struct step *step, struct err *err)
{
	const struct version old = version_of(step->old_mode, step->old_data, step->old_size);
	struct change *change = add_change(review, step->path, step->old_mode, err);
	struct version now = { 0 };

	if (!change)
		return false;
	if (change->old_mode && !version_read(folder_parent(&review->folder, step->path),
					      path_name(step->path), &now, NULL, NULL))
		return folder_fail(&review->folder, "read", step->path, err);

	/* An apply that was cut short may have cleared the way for another type, and no more. */
	bool is_half_done = !now.mode && S_ISDIR(old.mode) != S_ISDIR(step->written.mode);

	change->data = step->old_data;
	change->size = step->old_size;
	change->uid = step->old_uid;
	change->gid = step->old_gid;
	change->mtime = step->old_mtime;
	change->agreed = version_equals(&now, &old);
	change->conflict =
		!change->agreed && !is_half_done && !version_equals(&now, &step->written);
	if (S_ISCHR(old.mode) || S_ISBLK(old.mode))
		change->hold = HOLD_SPECIAL;
	return true;
}

static int by_path(const void *path, const void *step)
{
	return tree_compare(path, ((const struct step *)step)->path);
}

static bool has_step(const struct entry *entry, const char *path)
{
	const struct step *step = bsearch(path, entry->steps, entry->count, sizeof(*step), by_path);

	return step && !step->skipped;
}

/* A file is to come back where the apply made a directory, which the host may have added to. */
static bool add_intruders(struct review *review, const struct entry *entry, const char *dir,
			  struct err *err)
{
	AUTO(strlist_release) struct strlist paths = { 0 };
	struct host_stat now;

	if (!folder_list(&review->folder, dir, &paths, err))
		return false;
	for (size_t i = 0; i < paths.count; i++) {
		const char *path = paths.items[i];

		if (!folder_stat(&review->folder, path, &now, err) ||
		    (S_ISDIR(now.mode) && !add_intruders(review, entry, path, err)))
			return false;
		if (!has_step(entry, path))
			changes_add(&review->changes, path, &now)->conflict = true;
	}
	return true;
}

/* The host may have removed or replaced a directory that something is to come back to. */
static bool add_parents(struct review *review, const struct entry *entry, struct err *err)
{
	AUTO(strlist_release) struct strlist dirs = { 0 };

	for (size_t i = 0; i < review->changes.count; i++) {
		const char *path = review->changes.items[i].path;

		if (!review->changes.items[i].new_mode || folder_parent(&review->folder, path) >= 0)
			continue;
		for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
			strlist_add_owned(&dirs, xstrndup(path, (size_t)(slash - path)));
	}
	strlist_sort_unique(&dirs);
	for (size_t i = 0; i < dirs.count; i++) {
		if (has_step(entry, dirs.items[i]))
			continue;

		struct change *change = add_change(review, dirs.items[i], S_IFDIR | 0755, err);

		if (!change)
			return false;
		change->agreed = S_ISDIR(change->old_mode);
		change->conflict = change->old_mode && !change->agreed;
	}
	return true;
}

static bool find_changes(struct review *review, const struct entry *entry, struct err *err)
{
	struct changes *changes = &review->changes;

	for (size_t i = 0; i < entry->count; i++) {
		const struct step *step = &entry->steps[i];

		if (step->skipped)
			continue;
		if (!add_step(review, step, err))
			return false;

		const struct change *change = &changes->items[changes->count - 1];

		if (S_ISDIR(change->old_mode) && change->new_mode && !S_ISDIR(change->new_mode) &&
		    !add_intruders(review, entry, step->path, err))
			return false;
	}
	if (!add_parents(review, entry, err))
		return false;
	changes_sort(changes);
	return true;
}

cJSON *review_undo(const char *state, const struct undo_request *request, struct err *err)
{
	AUTO(journal_close) struct journal journal = JOURNAL_INIT;
	AUTO(entry_release) struct entry entry = { 0 };
	AUTO(review_close) struct review review = REVIEW_INIT;
	AUTO(free) char *path = journal_open(&journal, state, err)
					? load_newest(&entry, &journal, request, err)
					: NULL;
	const struct apply_options options = { .force = request->force, .restores = true };

	if (!path)
		return NULL;
	journal.origin = entry.origin;
	journal.origin.is_undo = !request->redo;
	review.folder.name = xstrdup(entry.origin.mount);
	review.folder.host_path = xstrdup(entry.origin.folder);
	if ((review.folder.root = host_path_open_dir(entry.origin.folder)) < 0) {
		err_sys(err, errno, "cannot open %s", entry.origin.folder);
		err_hint(err, "put the folder back there, or make an empty one");
		return NULL;
	}

	AUTO(cJSON_Delete) cJSON *result = find_changes(&review, &entry, err)
						   ? review_write(&review, &journal, &options, err)
						   : NULL;

	if (!result)
		return NULL;
	json_add_string(result, "appliedAt", format_time(entry.origin.time).text);
	if (!cJSON_IsTrue(json_get(result, "applied")))
		return take_ptr(&result);

	/* What could not be put back has no other copy. */
	for (size_t i = 0; i < review.changes.count; i++)
		if (change_is_pending(&review.changes.items[i]) &&
		    review.changes.items[i].hold != HOLD_SPECIAL) {
			cJSON_ReplaceItemInObject(result, "applied", cJSON_CreateFalse());
			return take_ptr(&result);
		}
	unlink(path);
	return sync_path(journal.dir, err) ? take_ptr(&result) : NULL;
}

cJSON *review_undo_in(struct vm *vm, const struct review_scope *scope, bool redo, bool force,
		      struct err *err)
{
	AUTO(review_close) struct review review = REVIEW_INIT;

	if (!review_open(&review, vm, scope, err))
		return NULL;
	return review_undo(vm_info(vm)->store->state,
			   &(struct undo_request){ .folder = review.folder.host_path,
						   .redo = redo,
						   .force = force },
			   err);
}
