/* Drops the guest's changes, once they are kept. */
#include "util/text.h"
#include "vm/review/session.h"

#define IN_USE_NAMED_MAX 1000

static int by_path(const void *a, const void *b)
{
	return tree_compare(*(const char *const *)a, *(const char *const *)b);
}

/* No copy of a guest-only directory is kept, so it goes only if it is named. */
static bool is_to_go(const struct review *review, const char *path)
{
	const struct listed *entry = listed_find(&review->inventory.entries, path);
	const char *base = pathspec_covers(&review->paths, path);

	return base && (folder_judge(&review->folder, path, entry && S_ISDIR(entry->mode)) !=
				GLOB_GUEST_ONLY ||
			folder_judge(&review->folder, base, true) == GLOB_GUEST_ONLY);
}

/* The guest drops whole trees, so it gets the largest in which everything is covered. */
static bool encode_covered(struct review *review, struct buf *out, struct err *err)
{
	AUTO(changes_release) struct changes all = { 0 };
	const struct listed_set *entries = &review->inventory.entries;

	if (!changes_find(&all, &review->folder, &review->inventory, &(struct pathspec){ 0 }, err))
		return false;

	size_t count = all.count + entries->count;
	AUTO(free) const char **paths = xcalloc(count + 1, sizeof(*paths));
	const char *spared = NULL, *top = NULL;

	for (size_t i = 0; i < count; i++)
		paths[i] = i < all.count ? all.items[i].path : entries->items[i - all.count].path;
	qsort(paths, count, sizeof(*paths), by_path);
	for (size_t i = count; i--;) {
		if (!is_to_go(review, paths[i]))
			spared = paths[i];
		if (spared && tree_holds(paths[i], spared))
			paths[i] = NULL;
	}
	for (size_t i = 0; i < count; i++)
		if (paths[i] && !(top && tree_holds(top, paths[i])))
			listed_encode(out, top = paths[i], 0);
	return true;
}

static bool encode_paths(struct review *review, struct buf *out, struct err *err)
{
	if (!pathspec_is_plain(&review->paths))
		return encode_covered(review, out, err);
	if (!review->paths.count)
		listed_encode(out, "", 0);
	for (size_t i = 0; i < review->paths.count; i++)
		listed_encode(out, review->paths.items[i].path, 0);
	return true;
}

static bool keep_first(struct review *review, cJSON *result, struct err *err)
{
	if (review_compare(review, err) && review_keep_whole(review, result, err))
		return true;
	err_wrap(err, "nothing was discarded, since it cannot be kept");
	return false;
}

/* Plain paths need no list, so they are the way out of one that is over the limits. */
static bool prepare(struct review *review, bool keep, cJSON *result, struct err *err)
{
	if (!keep && !review->paths.count)
		return true;

	bool listed = review_list(review, err);

	if (!listed && !keep)
		return pathspec_is_plain(&review->paths) ||
		       err_hint(err, "give paths with no wildcard or exclusion, or none");
	if (listed && !pathspec_resolve(&review->paths, &review->folder, &review->inventory, err))
		return false;
	return !keep || (listed && keep_first(review, result, err)) ||
	       err_hint(err, "add --no-keep to give it up, or name other paths after --");
}

/* What a program writes after the list was made may be missing from the patch. */
static void encode_kept(const struct review *review, struct buf *out)
{
	for (size_t i = 0; i < review->inventory.entries.count; i++) {
		const struct listed *entry = &review->inventory.entries.items[i];

		if (!entry->stamp || !pathspec_covers(&review->paths, entry->path))
			continue;

		size_t start = record_begin(out, COW_KEPT);

		record_add_string(out, COW_TAG_PATH, entry->path);
		record_add_number(out, COW_TAG_STAMP, entry->stamp);
		record_end(out, start);
	}
}

static bool drop(const struct review *review, bool keep, struct buf *paths, struct buf *stayed,
		 struct err *err)
{
	if (!paths->len)
		return true;
	if (keep && review->inventory.version > 1)
		encode_kept(review, paths);
	return review_task(review, "cow-discard", keep ? "kept" : NULL, paths, stayed, err);
}

/* The repository outside a worktree goes with its .git. It is listed before its bundle is made. */
static bool list_git_dir(const struct review *review, bool keep, struct review *git,
			 struct buf *paths, struct err *err)
{
	if (!review->own_git_dir)
		return true;
	git->vm = review->vm;
	git->folder.key = xasprintf("%s" COW_GIT_SUFFIX, review->folder.key);
	listed_encode(paths, "", 0);
	return !keep || review_list(git, err);
}

cJSON *review_discard(struct vm *vm, const struct review_scope *scope, bool keep, struct err *err)
{
	AUTO(review_close) struct review review = REVIEW_INIT;
	AUTO(review_close) struct review git = REVIEW_INIT;
	AUTO(buf_release) struct buf paths = { 0 };
	AUTO(buf_release) struct buf git_paths = { 0 };
	AUTO(buf_release) struct buf stayed = { 0 };
	struct record record;

	if (!review_open(&review, vm, scope, err))
		return NULL;

	AUTO(cJSON_Delete) cJSON *result = review_result(&review);
	cJSON *in_use = json_add_array(result, "inUse");

	if (!list_git_dir(&review, keep, &git, &git_paths, err) ||
	    !prepare(&review, keep, result, err) || !encode_paths(&review, &paths, err) ||
	    !drop(&review, keep, &paths, &stayed, err) ||
	    (pathspec_covers(&review.paths, ".git") && !drop(&git, keep, &git_paths, &stayed, err)))
		return NULL;
	for (size_t count = 0;
	     count < IN_USE_NAMED_MAX &&
	     record_parse(buf_str(&stayed), stayed.len, COW_RECORD_MAX, &record) == PARSE_OK;
	     count++) {
		AUTO(free) char *path = record_string(&record, COW_TAG_PATH);

		json_add_string(in_use, NULL, path ? path : "");
		buf_consume(&stayed, RECORD_HEADER_SIZE + record.size);
	}
	return take_ptr(&result);
}
