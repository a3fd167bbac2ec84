#include "vm/review/fit.h"

#include "util/files.h"
#include "util/text.h"
#include "vm/review/session.h"

/* A `git status` rewrites the index, which is no work. */
static bool fits(const struct change *change)
{
	if (!change_is_pending(change) || !has_content(change->new_mode))
		return true;
	return is_in_git_dir(change->path) ? streq(path_name(change->path), "index")
					   : change->hold <= HOLD_RUNS_CODE;
}

static bool mount_fits(struct vm *vm, const char *name)
{
	AUTO(review_close) struct review review = REVIEW_INIT;
	struct err ignored = { 0 };
	bool all = review_open(&review, vm, &(struct review_scope){ name }, &ignored) &&
		   review_gather(&review, &ignored) && !review.inventory.outer_objects &&
		   !review.inventory.outer_submodule_objects;

	for (size_t i = 0; all && i < review.changes.count; i++)
		all = fits(&review.changes.items[i]);
	return all;
}

bool review_fits_patch(struct vm *vm)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	bool all = true;

	review_mounts(vm, &names);
	for (size_t i = 0; all && i < names.count; i++)
		all = mount_fits(vm, names.items[i]);
	return all;
}
