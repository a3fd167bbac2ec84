/* Diff and apply. */
#include <inttypes.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"
#include "vm/review/conflicts.h"
#include "vm/review/ignored.h"
#include "vm/review/merge.h"
#include "vm/review/session.h"

/* A directory's coming or going is news only if nothing in it tells the same. */
static bool is_worth_listing(const struct changes *changes, size_t index)
{
	const struct change *change = &changes->items[index];

	if (change->hold == HOLD_DIR_MODE)
		return true;
	if (!change_is_pending(change) || change->hold == HOLD_GIT_DATA)
		return false;
	return ignored_is_hosts_top(change) || has_content(change->old_mode) ||
	       has_content(change->new_mode) || index + 1 == changes->count ||
	       !tree_holds(change->path, change[1].path);
}

static const char *type_name(const struct change *change)
{
	uint32_t mode = change->new_mode ? change->new_mode : change->old_mode;

	if (has_content(mode))
		return S_ISLNK(mode) ? "symlink" : "file";
	return S_ISDIR(mode) ? "directory" : "special";
}

static cJSON *add_change(cJSON *array, const struct change *change)
{
	cJSON *object = json_add_object(array, NULL);

	json_add_string(object, "path", change->path);
	json_add_string(object, "status", (char[]){ change_letter(change), '\0' });
	json_add_string(object, "type", type_name(change));
	if (change->hold)
		json_add_string(object, "held", hold_name(change->hold));
	if (change->incomplete)
		json_add_bool(object, "incomplete", true);
	if (change->merged)
		json_add_bool(object, "merged", true);
	return object;
}

bool review_has_git_objects(const struct review *review)
{
	return review->inventory.outer_objects || review_has_inner_objects(review);
}

bool review_has_inner_objects(const struct review *review)
{
	for (size_t i = 0; i < review->changes.count; i++)
		if (S_ISREG(review->changes.items[i].new_mode) &&
		    !review->changes.items[i].old_mode &&
		    tree_holds(".git/objects", review->changes.items[i].path))
			return true;
	return false;
}

/* git apply refuses a patch with a path in .git, but people must be able to read those. */
static bool goes_in_patch(const struct change *change, enum patch_style style)
{
	return change->hold <= HOLD_RUNS_CODE &&
	       (style == PATCH_READABLE || !is_in_git_dir(change->path));
}

static bool describe_change(struct review *review, const struct change *change, cJSON *array,
			    enum patch_style style, struct buf *patch, struct err *err)
{
	cJSON *object = add_change(array, change);
	struct patch_counts counts = { 0 };
	size_t start = patch->len;

	if (goes_in_patch(change, style) &&
	    !patch_add(patch, &review->folder, change, style, &counts, err))
		return false;
	json_add_int(object, "added", (int64_t)counts.lines.added);
	json_add_int(object, "removed", (int64_t)counts.lines.removed);
	if (counts.binary)
		json_add_bool(object, "binary", true);
	if (change->conflict)
		json_add_bool(object, "conflict", true);
	if (change->twin && change->new_mode)
		json_add_string(object, "renamedFrom", change->twin->path);
	if (patch->len == start && !change->twin)
		json_add_bool(object, "notInPatch", true);
	return true;
}

cJSON *review_describe(struct review *review, const struct patch_output *output, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *result = review_result(review);
	AUTO(buf_release) struct buf patch = { 0 };
	cJSON *array = json_add_array(result, "changes");
	bool truncated = false;

	changes_pair_renames(&review->changes, &review->folder);
	for (size_t i = 0; i < review->changes.count; i++) {
		if (!is_worth_listing(&review->changes, i) ||
		    ignored_fold(result, &review->changes.items[i]))
			continue;
		if (!describe_change(review, &review->changes.items[i], array, output->style,
				     &patch, err))
			return NULL;
		if (output->fd >= 0 && !write_all(output->fd, patch.data, patch.len)) {
			err_sys(err, errno, "cannot write the patch");
			return NULL;
		}
		truncated |= output->fd < 0 && patch.len > output->max_bytes;
		buf_truncate(&patch, output->fd < 0 ? MIN(patch.len, output->max_bytes) : 0);
	}
	json_add_bool(result, "gitObjects", review_has_git_objects(review));
	if (output->fd < 0 && output->max_bytes) {
		json_add_bytes(result, "patch", buf_str(&patch), patch.len);
		json_add_bool(result, "truncated", truncated);
	}
	return take_ptr(&result);
}

bool review_prepare(struct review *review, const struct review_scope *scope, bool merges,
		    struct err *err)
{
	if (!review_gather(review, err))
		return false;
	if (merges)
		changes_merge(&review->changes, &review->folder, &review->inventory, review->reads);
	if (scope->folds_ignored)
		changes_mark_ignored(&review->changes, &review->folder, &review->paths);
	return true;
}

cJSON *review_diff(struct vm *vm, const struct review_scope *scope,
		   const struct patch_output *output, struct err *err)
{
	AUTO(review_close) struct review review = REVIEW_INIT;

	if (!review_open(&review, vm, scope, err) || !review_prepare(&review, scope, true, err))
		return NULL;
	return review_describe(&review, output, err);
}

/* The guest forgets its copies of what the host has too, so that later edits there show. */
static bool settle(const struct review *review, struct err *err)
{
	AUTO(free) char *now = xasprintf("%" PRId64, clock_ns(CLOCK_REALTIME));
	AUTO(buf_release) struct buf agreed = { 0 };

	changes_settle(&review->changes, &review->folder, review->reads, &agreed);
	return !agreed.len || review_task(review, "cow-settle", now, &agreed, NULL, err);
}

static void add_conflict(cJSON *conflicts, const struct change *change)
{
	cJSON *object = add_change(conflicts, change);

	if (change->has_writer)
		json_add_bool(object, "openForWriting", true);
	if (change->overtaken)
		json_add_bool(object, "meanwhile", true);
	if (change->saved_as)
		json_add_string(object, "savedAs", change->saved_as);
}

static cJSON *describe_apply(const struct review *review, const bool *listed, bool applied,
			     const struct apply_options *options)
{
	cJSON *result = review_result(review);
	cJSON *written = json_add_array(result, "written");
	cJSON *held = json_add_array(result, "held");
	cJSON *conflicts = json_add_array(result, "conflicts");

	json_add_bool(result, "applied", applied);
	if (options->dry_run)
		json_add_bool(result, "dryRun", true);
	for (size_t i = 0; i < review->changes.count; i++) {
		const struct change *change = &review->changes.items[i];

		if (!(listed[i] || change->overtaken) || change->vanished)
			continue;
		if (change_is_held(change, options))
			add_change(held, change);
		else if ((change->agreed || (options->dry_run && applied)) &&
			 !ignored_fold(result, change))
			add_change(written, change);
		if (change->conflict && !change_is_held(change, options))
			add_conflict(conflicts, change);
	}
	return result;
}

cJSON *review_write(struct review *review, struct journal *journal,
		    const struct apply_options *options, struct err *err)
{
	AUTO(free) bool *listed = xcalloc(review->changes.count + 1, sizeof(*listed));

	for (size_t i = 0; i < review->changes.count; i++)
		listed[i] = is_worth_listing(&review->changes, i);

	bool applied = changes_apply(&review->changes, &review->folder, journal, options, err);

	if (applied || err->kind == ERR_CONFLICT)
		return describe_apply(review, listed, applied, options);
	if (!*err->hint)
		err_hint(err, "mend that, and run the command again for the rest");
	return NULL;
}

static bool any_touched(const struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++)
		if (changes->items[i].touched)
			return true;
	return false;
}

cJSON *review_apply_prepared(struct review *review, const struct review_scope *scope,
			     const struct apply_options *options, struct err *err)
{
	AUTO(journal_close) struct journal journal = JOURNAL_INIT;
	const struct vm_info *info = vm_info(review->vm);
	const char *home = reads_home(review->reads);

	/* The id of an unnamed sandbox is the name of its folder. */
	const char *name = info->name || !home ? info->name : path_name(home);

	if (!options->dry_run && !journal_open(&journal, info->store->state, err))
		return NULL;
	journal.origin = (struct origin){ review->folder.host_path, review->folder.name, name,
					  scope->cwd, time(NULL) };

	AUTO(cJSON_Delete) cJSON *result = review_write(review, &journal, options, err);

	/* No other apply is to wait for this guest. */
	journal_close(&journal);
	if (!cJSON_IsTrue(json_get(result, "applied"))) {
		if (any_touched(&review->changes))
			settle(review, &(struct err){ 0 });
	} else if (!options->dry_run && !settle(review, err)) {
		err_wrap(err, "the changes are applied, but the guest was not told");
		return NULL;
	}
	if (result)
		json_add_bool(result, "gitObjects", review_has_git_objects(review));
	return take_ptr(&result);
}

cJSON *review_apply(struct vm *vm, const struct review_scope *scope,
		    const struct apply_options *options, struct err *err)
{
	AUTO(review_close) struct review review = REVIEW_INIT;

	if (!review_open(&review, vm, scope, err) ||
	    !review_prepare(&review, scope, !options->no_merge, err))
		return NULL;
	return review_apply_prepared(&review, scope, options, err);
}
