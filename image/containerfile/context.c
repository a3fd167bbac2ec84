#include "image/containerfile/context.h"

#include <fcntl.h>

#include "image/containerfile/words.h"
#include "util/files.h"
#include "util/text.h"

#define MAX_IGNORE_FILE (64 * KIB)
/* Links that lead back up would let each wildcard multiply the work. */
#define MAX_WILDCARD_NAMES 100000

/* The folder may be a stranger's, and an error would quote whatever file a link leads to. */
static bool check_inside(const char *path, const char *dir, struct err *err)
{
	AUTO(free) char *real = realpath(path, NULL);
	AUTO(free) char *top = realpath(dir, NULL);

	if (real && top && path_is_within(real, top))
		return true;
	err_set(err, ERR_INVALID, "%s is a link that leads out of its folder", path);
	return err_hint(err, "put a copy in its place");
}

char *build_context_file(const char *dir, struct err *err)
{
	if (!path_is_directory(dir)) {
		err_set(err, ERR_NOT_FOUND, "%s is not a folder", dir);
		err_hint(err,
			 "name the folder with the files, and any other file with --containerfile");
		return NULL;
	}
	for (const char *const *name = STRINGS("Containerfile", "Dockerfile", "dockerfile"); *name;
	     name++) {
		AUTO(free) char *path = streq(dir, ".") ? xstrdup(*name) : path_join(dir, *name);

		if (path_exists(path))
			return check_inside(path, dir, err) ? take_ptr(&path) : NULL;
	}
	err_set(err, ERR_NOT_FOUND, "%s has no Containerfile or Dockerfile", dir);
	err_hint(err, "name the file with --containerfile");
	return NULL;
}

void ignore_line_add(struct strlist *patterns, const char *line)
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
		strlist_printf(patterns, "%c%s", is_exception ? '!' : ' ', tidy);
}

static bool read_patterns(struct strlist *patterns, const char *path, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };

	if (!read_text_file(path, MAX_IGNORE_FILE, &text, err))
		return false;
	char *rest = text.data;

	for (const char *line; (line = strsep(&rest, "\n"));)
		ignore_line_add(patterns, line + strspn(line, BLANKS));
	return true;
}

bool build_context_open(struct source_root *root, const char *dir, const char *containerfile,
			struct err *err)
{
	AUTO(free) char *real = dir ? NULL : realpath(containerfile, NULL);
	AUTO(free) char *own = real ? path_parent(real) : NULL;
	AUTO(strlist_release) struct strlist lists = { 0 };

	if (!dir)
		dir = own;
	*root = (struct source_root){ dir ? open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1,
				      MAX_WILDCARD_NAMES };
	if (root->dir < 0)
		return err_sys(err, errno, "cannot open the folder of %s", containerfile);
	strlist_printf(&lists, "%s.dockerignore", real ? real : containerfile);
	strlist_printf(&lists, "%s/.containerignore", dir);
	strlist_printf(&lists, "%s/.dockerignore", dir);
	for (size_t i = 0; i < lists.count; i++) {
		AUTO(free) char *beside = path_parent(lists.items[i]);

		if (path_exists(lists.items[i]))
			return (check_inside(lists.items[i], dir, &(struct err){ 0 }) ||
				check_inside(lists.items[i], beside, err)) &&
			       read_patterns(&root->ignored, lists.items[i], err);
	}
	return true;
}
