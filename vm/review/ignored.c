#include "vm/review/ignored.h"

#include "util/text.h"
#include "vm/review/host_git.h"

#define NAMED_MAX 8

/* The dot keeps a colon from starting magic, and the slash tells git of a directory. */
static char *name_for_git(const struct change *change)
{
	bool is_dir = !has_content(change->old_mode) && !has_content(change->new_mode);

	return xasprintf("./%s%s", change->path, is_dir ? "/" : "");
}

/* One path that leads through a symlink of the host's would make git refuse them all. */
static void encode_names(const struct changes *changes, struct buf *out)
{
	const char *link = NULL;

	buf_add(out, ".", sizeof("."));
	for (size_t i = 0; i < changes->count; i++) {
		const struct change *change = &changes->items[i];

		if (change->hold == HOLD_HIDDEN || is_in_git_dir(change->path) ||
		    (link && tree_holds(link, change->path)))
			continue;

		AUTO(free) char *name = name_for_git(change);

		buf_add(out, name, strlen(name) + 1);
		link = S_ISLNK(change->old_mode) ? change->path : NULL;
	}
}

/* With the index, check-ignore would go through all of it for each path. */
static bool ask_git(const struct changes *changes, const char *dir, struct strlist *matched,
		    struct strlist *tracked)
{
	AUTO(buf_release) struct buf names = { 0 };
	struct err unused = { 0 };

	encode_names(changes, &names);

	const struct git_call match = { STRINGS("check-ignore", "--no-index", "--stdin", "-z"),
					{ names.data, names.len },
					.max_output = names.len };
	const struct git_call list = { STRINGS("ls-files", "--cached", "--ignored",
					       "--exclude-standard", "--recurse-submodules", "-z"),
				       .max_output = INVENTORY_MAX_BYTES };

	/* A folder that is ignored as a whole is no part of the repository around it. */
	return host_git_names(dir, &match, matched, &unused) &&
	       !strlist_contains_sorted(matched, ".") &&
	       host_git_names(dir, &list, tracked, &unused);
}

void changes_mark_ignored(struct changes *changes, const struct folder *folder,
			  const struct pathspec *paths)
{
	AUTO(strlist_release) struct strlist matched = { 0 };
	AUTO(strlist_release) struct strlist tracked = { 0 };
	const char *top = NULL;

	if (!changes->count || !ask_git(changes, folder->host_path, &matched, &tracked))
		return;
	for (size_t i = 0; i < changes->count; i++) {
		struct change *change = &changes->items[i];
		AUTO(free) char *name = name_for_git(change);
		const char *named = pathspec_covers(paths, change->path);

		if (!strlist_contains_sorted(&matched, name) ||
		    strlist_contains_sorted(&tracked, change->path))
			continue;
		if (!top || !tree_holds(top, change->path))
			top = change->path;
		if (!named || !tree_holds(top, named))
			change->ignored_len = strlen(top);
	}
}

static cJSON *summary_in(cJSON *result)
{
	cJSON *summary = json_get(result, "ignored");

	if (summary)
		return summary;
	summary = json_add_object(result, "ignored");
	json_add_int(summary, "count", 0);
	json_add_array(summary, "paths");
	return summary;
}

bool ignored_is_hosts_top(const struct change *change)
{
	return change->old_mode && change->ignored_len == strlen(change->path);
}

bool ignored_fold(cJSON *result, const struct change *change)
{
	if (!change->ignored_len || change->hold || change->conflict || change->incomplete ||
	    ignored_is_hosts_top(change))
		return false;

	cJSON *summary = summary_in(result);
	cJSON *count = json_get(summary, "count"), *paths = json_get(summary, "paths");
	AUTO(buf_release) struct buf top = { 0 };
	int named = cJSON_GetArraySize(paths);

	cJSON_SetNumberHelper(count, count->valuedouble + 1);
	utf8_add_lossy(&top, change->path,
		       change->ignored_len + (change->path[change->ignored_len] == '/'));
	if (named && streq(json_string(cJSON_GetArrayItem(paths, named - 1)), top.data))
		return true;
	if (named < NAMED_MAX || change->old_mode)
		json_add_string(paths, NULL, top.data);
	else if (!json_get(summary, "morePaths"))
		json_add_bool(summary, "morePaths", true);
	return true;
}

char *ignored_summary(const cJSON *result)
{
	const cJSON *summary = json_get(result, "ignored"), *path;
	struct buf text = { 0 };
	int64_t count;

	if (!json_int(json_get(summary, "count"), 1, JSON_MAX_INT, &count))
		return NULL;
	buf_printf(&text, "%lld file%s that git ignores (", (long long)count, count > 1 ? "s" : "");
	cJSON_ArrayForEach(path, json_get(summary, "paths")) {
		text_add_one_line(&text, json_string(path));
		buf_add_str(&text, path->next ? ", " : "");
	}
	buf_add_str(&text, json_get(summary, "morePaths") ? ", and more)" : ")");
	return buf_detach(&text);
}
