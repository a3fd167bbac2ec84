/* Unapplied work outlasts its sandbox, as a patch, a bundle and a tar file in the state folder. */
#include <stdio.h>

#include "image/sha256.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"
#include "vm/review/session.h"

/* Unless it is empty, gives the draft its name and adds that to the result under the suffix. */
static bool publish(const struct draft *draft, const char *mount, const char *suffix, cJSON *result,
		    struct err *err)
{
	AUTO(free) char *dir = path_parent(draft->path);
	struct sha256 digest;

	if (lseek(draft->fd, 0, SEEK_END) == 0)
		return true;
	if (!sha256_file(draft->path, &digest, err) || !sync_path(draft->path, err))
		return false;

	AUTO(free) char *path = xasprintf("%s/%s-%.12s.%s", dir, mount, digest.hex, suffix);

	if (rename(draft->path, path) < 0)
		return err_sys(err, errno, "cannot create %s", path);
	json_add_string(result, suffix, path);
	return sync_path(dir, err);
}

/* Only the repository at the top gets a bundle, and no list shows the objects of the others. */
static void name_inner_objects(const struct changes *changes, cJSON *left_out)
{
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (S_ISDIR(change->new_mode) && change->hold == HOLD_GIT_DATA &&
		    streq(path_name(change->path), "objects") && !tree_holds(".git", change->path))
			json_add_string(left_out, NULL, change->path);
	}
}

/* Content that is in none of those files, and that git would not make again. */
static bool is_lost(const struct change *change)
{
	const char *path = change->path;

	if (!change_is_pending(change) || !has_content(change->new_mode))
		return false;
	if (change->hold == HOLD_HIDDEN || !is_in_git_dir(path))
		return change->hold == HOLD_HIDDEN;
	return hold_for_path(path, false) == HOLD_GIT_DATA && !change->old_mode &&
	       strstr(path, "/objects/") && !tree_holds(".git", path);
}

static const struct change *first_lost(const struct changes *changes)
{
	for (size_t i = 0; i < changes->count; i++)
		if (is_lost(&changes->items[i]))
			return &changes->items[i];
	return NULL;
}

static bool keep_git_files(const struct review *review, cJSON *result, struct err *err)
{
	AUTO(draft_release) struct draft tar = DRAFT_INIT;

	return draft_create(&tar, review->vm, err) && review_write_git_files(review, tar.fd, err) &&
	       publish(&tar, review->folder.name, "tar", result, err);
}

static bool keep_files(struct review *review, cJSON *result, struct err *err)
{
	AUTO(draft_release) struct draft patch = DRAFT_INIT;

	if (!draft_create(&patch, review->vm, err))
		return false;

	AUTO(cJSON_Delete) cJSON *diff =
		review_describe(review, &(struct patch_output){ PATCH_EXACT, patch.fd }, err);
	cJSON *left_out = json_add_array(result, "leftOut");
	cJSON *incomplete = json_add_array(result, "incomplete");
	const cJSON *change;

	name_inner_objects(&review->changes, left_out);
	cJSON_ArrayForEach(change, json_get(diff, "changes")) {
		const char *path = json_string(json_get(change, "path"));

		if (json_get(change, "notInPatch") && !is_in_git_dir(path))
			json_add_string(left_out, NULL, path);
		if (json_get(change, "incomplete"))
			json_add_string(incomplete, NULL, path);
	}
	return diff && publish(&patch, review->folder.name, "patch", result, err) &&
	       keep_git_files(review, result, err);
}

/* Dropping a reference loses commits too, though their objects may not be among the paths. */
static bool may_lose_commits(const struct review *review)
{
	const struct listed_set *entries = &review->inventory.entries;
	bool covers_git = false, has_objects = false;

	for (size_t i = 0; i < entries->count; i++) {
		const char *path = entries->items[i].path;

		covers_git |= tree_holds(".git", path) && pathspec_covers(&review->paths, path);
		has_objects |= S_ISREG(entries->items[i].mode) && tree_holds(".git/objects", path);
	}
	return review->paths.count ? covers_git && has_objects : review_has_git_objects(review);
}

static bool has_outer_work(const struct review *review)
{
	return (review->inventory.outer_objects || review->inventory.outer_submodule_objects) &&
	       pathspec_covers(&review->paths, ".git");
}

static bool require_outer_work_fits(const struct review *review, struct err *err)
{
	if (!review->own_git_dir)
		return err_set(err, ERR_CONFLICT,
			       "the guest has commits in a repository that %s no longer points to",
			       review->folder.host_path);
	if (review->inventory.outer_submodule_objects || review_has_inner_objects(review))
		return err_set(err, ERR_CONFLICT,
			       "no bundle can hold the guest's commits in a repository within %s",
			       review->folder.host_path);
	return true;
}

static bool keep_commits(const struct review *review, cJSON *result, struct err *err)
{
	AUTO(draft_release) struct draft bundle = DRAFT_INIT;

	if (has_outer_work(review) && !require_outer_work_fits(review, err))
		return false;
	return (!has_outer_work(review) && !may_lose_commits(review)) ||
	       (draft_create(&bundle, review->vm, err) &&
		review_write_bundle(review, bundle.fd, err) &&
		publish(&bundle, review->folder.name, "bundle", result, err));
}

bool review_keep_whole(struct review *review, cJSON *result, struct err *err)
{
	const struct change *lost = first_lost(&review->changes);
	AUTO(buf_release) struct buf shown = { 0 };

	if (!lost)
		return keep_commits(review, result, err) && keep_files(review, result, err);
	text_add_one_line(&shown, lost->path);
	return err_set(err, ERR_CONFLICT, "no patch can hold %s", buf_str(&shown));
}

static bool keep_mount(struct vm *vm, const char *name, cJSON *array, struct err *err)
{
	AUTO(review_close) struct review review = REVIEW_INIT;
	struct err failure = { 0 };

	if (!review_open(&review, vm, &(struct review_scope){ name }, err) ||
	    !review_gather(&review, err))
		return false;
	if (!review.changes.count && !has_outer_work(&review))
		return true;

	cJSON *result = json_add(array, NULL, review_result(&review));

	if (!keep_commits(&review, result, &failure))
		json_add_string(result, "warning", failure.message);
	if (failure.kind || first_lost(&review.changes))
		json_add_bool(result, "whole", false);
	return keep_files(&review, result, err);
}

cJSON *review_keep(struct vm *vm, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	AUTO(cJSON_Delete) cJSON *kept = cJSON_CreateObject();
	cJSON *array = json_add_array(kept, "kept");

	review_mounts(vm, &names);
	for (size_t i = 0; i < names.count; i++) {
		if (keep_mount(vm, names.items[i], array, err))
			continue;
		err_wrap(err, "cannot keep the unapplied changes in '%s'", names.items[i]);
		return NULL;
	}
	return take_ptr(&kept);
}

static void warn_of_paths(const char *what, const cJSON *paths)
{
	AUTO(buf_release) struct buf shown = { 0 };

	if (!cJSON_GetArraySize(paths) || !json_string(paths->child))
		return;
	text_add_one_line(&shown, json_string(paths->child));
	report_warning("%s: %s%s", what, buf_str(&shown), paths->child->next ? ", and more" : "");
}

void review_report_mount(const cJSON *mount)
{
	const char *folder = json_string(json_get(mount, "hostPath"));
	const char *patch = json_string(json_get(mount, "patch"));
	const char *bundle = json_string(json_get(mount, "bundle"));
	const char *tar = json_string(json_get(mount, "tar"));
	const char *warning = json_string(json_get(mount, "warning"));

	if (patch)
		report_note("unapplied changes to %s are kept for `git apply` in %s", folder,
			    patch);
	if (bundle)
		report_note("the guest's commits are kept for `git fetch` in %s", bundle);
	if (tar)
		report_note("changed hooks and settings of git are kept in %s", tar);
	if (warning)
		report_warning("%s", warning);
	warn_of_paths("no patch can hold this change", json_get(mount, "leftOut"));
	warn_of_paths("a crash may have cut this short, in the patch too",
		      json_get(mount, "incomplete"));
}

void review_report_kept(const cJSON *kept)
{
	const cJSON *mount;

	cJSON_ArrayForEach(mount, json_get(kept, "kept"))
		review_report_mount(mount);
}
