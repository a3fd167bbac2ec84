#include "vm/review/pathspec.h"

#include <fnmatch.h>

#include "util/files.h"
#include "util/text.h"

#define WILDCARDS "*?[\\"

/* What follows the magic; NULL if that is of another kind. */
static const char *skip_magic(const char *text, bool *excludes)
{
	const char *rest = skip_prefix(text, ":(exclude)");

	*excludes = *text == ':';
	if (rest || !*excludes)
		return rest ? rest : text;
	if ((text[1] != '!' && text[1] != '^') || (text[2] && strchr("/!^", text[2])))
		return NULL;
	return text + 2 + (text[2] == ':');
}

/* The names of the directory in which the text starts are never wildcards. */
static void find_pattern(struct pathspec_item *item, const char *start)
{
	const char *path = item->path;
	struct buf pattern = { 0 };
	size_t fixed = 0;

	for (size_t i = 0; !i || (start[i - 1] && start[i - 1] == path[i - 1]); i++)
		if ((!start[i] || start[i] == '/') && (!path[i] || path[i] == '/'))
			fixed = i;

	const char *wildcard = strpbrk(path + fixed, WILDCARDS), *end = wildcard;

	while (end && end > path && *end != '/')
		end--;
	item->base = end ? xstrndup(path, (size_t)(end - path)) : xstrdup(path);
	if (!wildcard)
		return;
	for (size_t i = 0; i < fixed; i++)
		buf_printf(&pattern, "%s%c", strchr(WILDCARDS, path[i]) ? "\\" : "", path[i]);
	buf_add_str(&pattern, path + fixed);
	item->pattern = buf_detach(&pattern);
}

static const char *from_top(const char *path, const char *top)
{
	path += strlen(top);
	return path + (*path == '/');
}

bool pathspec_add(struct pathspec *spec, const char *top, const char *cwd, const char *text,
		  struct err *err)
{
	struct pathspec_item item = { 0 };
	const char *path = skip_magic(text, &item.excludes);
	const char *start = cwd && path_is_within(cwd, top) ? cwd : top;

	if (!path) {
		err_set(err, ERR_INVALID,
			"cannot take '%s': the only magic is :!, :^ and :(exclude)", text);
		return err_hint(err, "for a name that starts with a colon, write ./%s", text);
	}

	AUTO(free) char *joined = *path == '/' ? xstrdup(path) : path_join(start, path);
	AUTO(free) char *tidy = path_collapse(joined);

	if (!*path || !path_is_within(tidy, top)) {
		err_set(err, ERR_INVALID, "'%s' is not in %s", text, top);
		return err_hint(err, "give paths as they are on the host");
	}
	item.given = xstrdup(text);
	item.path = xstrdup(from_top(tidy, top));
	find_pattern(&item, from_top(start, top));
	spec->items = xreallocarray(spec->items, spec->count + 1, sizeof(item));
	spec->items[spec->count++] = item;
	spec->includes += !item.excludes;
	return true;
}

static bool item_covers(const struct pathspec_item *item, const char *path)
{
	return tree_holds(item->path, path) ||
	       (item->pattern && fnmatch(item->pattern, path, 0) == 0);
}

/* What is hidden counts as missing. */
static uint32_t mode_on_host(struct folder *folder, const char *path)
{
	struct host_stat st;

	if (!*path)
		return S_IFDIR;
	return folder_judge(folder, path, false) == GLOB_NONE &&
			       folder_stat(folder, path, &st, &(struct err){ 0 })
		       ? st.mode
		       : 0;
}

static bool matches_on_host(const struct pathspec_item *item, struct folder *folder,
			    const char *dir, unsigned depth)
{
	AUTO(strlist_release) struct strlist paths = { 0 };

	folder_list(folder, dir, &paths, &(struct err){ 0 });
	for (size_t i = 0; i < paths.count; i++) {
		uint32_t mode = mode_on_host(folder, paths.items[i]);

		if ((mode && item_covers(item, paths.items[i])) ||
		    (S_ISDIR(mode) && depth < INVENTORY_MAX_DEPTH &&
		     matches_on_host(item, folder, paths.items[i], depth + 1)))
			return true;
	}
	return false;
}

static bool resolve(struct pathspec_item *item, struct folder *folder,
		    const struct listed_set *entries)
{
	if (item->excludes && item->pattern)
		return true;
	if (listed_find(entries, item->path) || mode_on_host(folder, item->path)) {
		free(take_ptr(&item->pattern));
		free(item->base);
		item->base = xstrdup(item->path);
		return true;
	}
	for (size_t i = 0; item->pattern && i < entries->count; i++)
		if (item_covers(item, entries->items[i].path))
			return true;
	return item->pattern && matches_on_host(item, folder, item->base, 0);
}

bool pathspec_resolve(struct pathspec *spec, struct folder *folder,
		      const struct inventory *inventory, struct err *err)
{
	for (size_t i = 0; i < spec->count; i++) {
		if (resolve(&spec->items[i], folder, &inventory->entries))
			continue;
		err_set(err, ERR_INVALID, "'%s' names nothing in %s, on the host or in the guest",
			spec->items[i].given, folder->host_path);
		return err_hint(err, "`esq diff --name-status` lists the changes from the top");
	}
	return true;
}

bool pathspec_is_plain(const struct pathspec *spec)
{
	for (size_t i = 0; i < spec->count; i++)
		if (spec->items[i].pattern || spec->items[i].excludes)
			return false;
	return true;
}

const char *pathspec_covers(const struct pathspec *spec, const char *path)
{
	const char *best = spec->includes ? NULL : "";

	for (size_t i = 0; i < spec->count; i++) {
		const struct pathspec_item *item = &spec->items[i];

		if (!item_covers(item, path))
			continue;
		if (item->excludes)
			return NULL;
		if (!best || strlen(item->base) > strlen(best))
			best = item->base;
	}
	return best;
}

bool pathspec_reaches(const struct pathspec *spec, const char *path)
{
	bool reaches = !spec->includes;

	for (size_t i = 0; i < spec->count; i++) {
		const struct pathspec_item *item = &spec->items[i];

		if (item->excludes && tree_holds(item->path, path))
			return false;
		reaches |= !item->excludes &&
			   (tree_holds(path, item->base) || tree_holds(item->base, path));
	}
	return reaches;
}

void pathspec_release(struct pathspec *spec)
{
	for (size_t i = 0; i < spec->count; i++) {
		free(spec->items[i].given);
		free(spec->items[i].path);
		free(spec->items[i].pattern);
		free(spec->items[i].base);
	}
	free(spec->items);
	*spec = (struct pathspec){ 0 };
}
