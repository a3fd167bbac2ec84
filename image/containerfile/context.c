#include "image/containerfile/context.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>

#include "util/files.h"
#include "util/text.h"

#define MAX_IGNORE_FILE (64 * KIB)
/* Links that lead back up would let each wildcard multiply the work. */
#define MAX_WILDCARD_NAMES 100000
#define BLANKS " \t\r"

static void add_pattern(struct build_context *context, const char *line)
{
	bool is_exception = *line == '!';
	const char *start = line + is_exception + strspn(line + is_exception, BLANKS);
	size_t len = strlen(start);

	while (len && strchr(BLANKS, start[len - 1]))
		len--;
	/* Docker reads two stars before a suffix, such as .pem, as any depth. */
	bool any_depth = len > 2 && skip_prefix(start, "**") && start[2] != '/';
	AUTO(free) char *rooted = xasprintf("%s%.*s", any_depth ? "/**/" : "/", (int)len, start);
	AUTO(free) char *tidy = path_collapse(rooted);

	if (*line != '#' && !streq(tidy, "/"))
		strlist_printf(&context->patterns, "%c%s", is_exception ? '!' : ' ', tidy);
}

static bool read_patterns(struct build_context *context, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };

	if (!read_text_file(path, MAX_IGNORE_FILE, &text, err))
		return false;
	char *rest = text.data;

	for (const char *line; (line = strsep(&rest, "\n"));)
		add_pattern(context, line + strspn(line, BLANKS));
	return true;
}

bool build_context_open(struct build_context *context, const char *containerfile, struct err *err)
{
	AUTO(free) char *real = realpath(containerfile, NULL);
	AUTO(strlist_release) struct strlist lists = { 0 };

	if (!real)
		return err_sys(err, errno, "cannot find the folder of %s", containerfile);
	context->dir = path_parent(real);
	strlist_printf(&lists, "%s.dockerignore", real);
	strlist_printf(&lists, "%s/.containerignore", context->dir);
	strlist_printf(&lists, "%s/.dockerignore", context->dir);
	for (size_t i = 0; i < lists.count; i++)
		if (path_exists(lists.items[i]))
			return read_patterns(context, lists.items[i], err);
	return true;
}

void build_context_release(struct build_context *context)
{
	free(context->dir);
	strlist_release(&context->patterns);
	*context = (struct build_context){ 0 };
}

enum match {
	MATCH_NONE,
	MATCH_MAYBE_BELOW,
	MATCH_WHOLE, /* the path, or a directory above it */
};

static const char *after_name(const char *path)
{
	return path + 1 + strcspn(path + 1, "/");
}

static bool name_matches(const char *pattern, const char *path)
{
	AUTO(free) char *wanted = xstrndup(pattern, (size_t)(after_name(pattern) - pattern));
	AUTO(free) char *name = xstrndup(path, (size_t)(after_name(path) - path));

	return fnmatch(wanted, name, 0) == 0;
}

/* Only the last ** that was passed is ever tried again, which keeps this quadratic. */
static enum match match(const char *pattern, const char *path)
{
	const char *retry_pattern = NULL, *retry_path = NULL;

	while (*pattern && *path) {
		if (skip_prefix(pattern, "/**/")) {
			pattern = retry_pattern = after_name(pattern);
			retry_path = path;
		} else if (name_matches(pattern, path)) {
			pattern = after_name(pattern);
			path = after_name(path);
		} else if (retry_pattern) {
			pattern = retry_pattern;
			path = retry_path = after_name(retry_path);
		} else {
			return MATCH_NONE;
		}
	}
	return *pattern ? MATCH_MAYBE_BELOW : MATCH_WHOLE;
}

bool build_context_ignores(const struct build_context *context, const char *path, bool is_directory)
{
	const char *below = streq(context->dir, "/") ? path : path + strlen(context->dir);

	for (size_t i = context->patterns.count; i--;) {
		const char *pattern = context->patterns.items[i];
		enum match found = match(pattern + 1, below);

		if (found == MATCH_WHOLE ||
		    (found == MATCH_MAYBE_BELOW && is_directory && *pattern == '!'))
			return *pattern != '!';
	}
	return false;
}

static bool add_found(const struct build_context *context, const char *path, struct strlist *paths,
		      struct err *err)
{
	AUTO(free) char *real = realpath(path, NULL);
	struct stat st;

	if (!real || stat(real, &st) < 0 ||
	    build_context_ignores(context, path, S_ISDIR(st.st_mode)))
		return true;
	if (!path_is_within(real, context->dir))
		return err_set(err, ERR_INVALID, "%s leads out of the Containerfile's folder",
			       path);
	if (!build_context_ignores(context, real, S_ISDIR(st.st_mode)))
		strlist_add(paths, path);
	return true;
}

/* glob() would pass over names that start with a dot, which Docker's wildcards match. */
static bool add_matches(const struct build_context *context, const char *dir, const char *pattern,
			size_t *looked_at, struct strlist *paths, struct err *err)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	if (!*pattern)
		return add_found(context, dir, paths, err);
	list_dir(dir, &names, &(struct err){ 0 });
	*looked_at += names.count;
	if (*looked_at > MAX_WILDCARD_NAMES) {
		err_set(err, ERR_INVALID, "a source's path passes more than %d names",
			MAX_WILDCARD_NAMES);
		return err_hint(err, "name a folder, or use fewer wildcards");
	}
	for (size_t i = 0; i < names.count; i++) {
		AUTO(free) char *path = path_join(dir, names.items[i]);

		if (name_matches(pattern, strrchr(path, '/')) &&
		    !add_matches(context, path, after_name(pattern), looked_at, paths, err))
			return false;
	}
	return true;
}

/* As in Docker, a source starts at the folder even if it is absolute or climbs. */
bool build_context_find(const struct build_context *context, const char *source,
			struct strlist *paths, struct err *err)
{
	AUTO(free) char *rooted = xasprintf("/%s", source);
	AUTO(free) char *pattern = path_collapse(rooted);
	size_t before = paths->count, looked_at = 0;

	if (*source &&
	    !add_matches(context, context->dir, pattern[1] ? pattern : "", &looked_at, paths, err))
		return false;
	if (paths->count > before)
		return true;
	err_set(err, ERR_NOT_FOUND, "there is no '%.200s' in %s", source, context->dir);
	return context->patterns.count && err_hint(err, "see whether .dockerignore leaves it out");
}
