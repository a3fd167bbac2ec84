#include "mux/pack/source.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "mux/pack/patterns.h"

#define MAX_LINKS 40
#define WILDCARDS "*?["
#define DIRECTORY_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

void source_root_release(struct source_root *root)
{
	close_fd(&root->dir);
	strlist_release(&root->ignored);
}

/* Goes down to a name. If that is a link, its target is put before what is left to walk. */
static bool enter(const struct source_root *root, struct buf *real, const char *name,
		  struct buf *left, unsigned *links)
{
	size_t before = real->len;
	char target[PATH_MAX];
	struct stat st;

	buf_printf(real, "/%s", name);
	if (fstatat(root->dir, real->data + 1, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
	    patterns_judge(&root->ignored, real->data) <
		    (S_ISDIR(st.st_mode) ? VERDICT_ONLY_BELOW : VERDICT_IN))
		return false;
	if (!S_ISLNK(st.st_mode))
		return true;

	ssize_t len = readlinkat(root->dir, real->data + 1, target, sizeof(target));
	AUTO(buf_release) struct buf longer = { 0 };

	if (len <= 0 || ++*links > MAX_LINKS)
		return false;
	buf_truncate(real, *target == '/' ? 0 : before);
	buf_printf(&longer, "/%.*s%s", (int)len, target, buf_str(left));
	buf_swap(left, &longer);
	return true;
}

char *source_resolve(const struct source_root *root, const char *path)
{
	AUTO(buf_release) struct buf real = { 0 };
	AUTO(buf_release) struct buf left = { 0 };
	unsigned links = 0;

	for (buf_add_str(&left, path); left.len;) {
		AUTO(free) char *name = xstrndup(left.data + 1, strcspn(left.data + 1, "/"));

		buf_consume(&left, 1 + strlen(name));
		if (strcmp(name, "..") == 0)
			buf_truncate(&real,
				     real.len ? (size_t)(strrchr(real.data, '/') - real.data) : 0);
		else if (*name && strcmp(name, ".") != 0 &&
			 !enter(root, &real, name, &left, &links))
			return NULL;
	}
	return buf_detach(&real);
}

int source_open_parent(const struct source_root *root, const char *real, const char **name)
{
	int dir = openat(root->dir, ".", DIRECTORY_FLAGS);

	for (; dir >= 0 && *real && *after_first_name(real); real = after_first_name(real)) {
		AUTO(free) char *next = xstrndup(real + 1, strcspn(real + 1, "/"));
		AUTO(close) int above = dir;

		dir = openat(above, next, DIRECTORY_FLAGS);
	}
	*name = *real ? real + 1 : ".";
	return dir;
}

bool source_list(int dir, struct strlist *names)
{
	AUTO(close) int own = openat(dir, ".", DIRECTORY_FLAGS);
	DIR *stream = own < 0 ? NULL : fdopendir(own);

	if (!stream)
		return false;
	take_fd(&own);
	for (const struct dirent *entry; errno = 0, (entry = readdir(stream));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			strlist_add(names, entry->d_name);

	int error = errno;

	closedir(stream);
	strlist_sort_unique(names);
	errno = error;
	return !error;
}

/* glob() would pass over names that start with a dot, which Docker's wildcards match. */
static bool add_matches(const struct source_root *root, const char *path, const char *pattern,
			size_t *looked_at, struct strlist *paths)
{
	AUTO(free) char *real = source_resolve(root, path);
	AUTO(strlist_release) struct strlist names = { 0 };
	const char *name;

	if (real && !*pattern)
		strlist_add(paths, path);
	if (!real || !*pattern)
		return true;

	AUTO(close) int parent = source_open_parent(root, real, &name);
	AUTO(close) int dir = openat(parent, name, DIRECTORY_FLAGS);

	source_list(dir, &names);
	close_fd(&parent);
	close_fd(&dir);
	*looked_at += names.count;
	for (size_t i = 0; i < names.count && *looked_at <= root->max_names; i++) {
		AUTO(free) char *below = xasprintf("%s/%s", path, names.items[i]);

		if (first_name_matches(pattern, strrchr(below, '/')))
			add_matches(root, below, after_first_name(pattern), looked_at, paths);
	}
	return *looked_at <= root->max_names;
}

bool source_find(const struct source_root *root, const char *pattern, struct strlist *paths,
		 struct buf *failure)
{
	bool has_wildcard = strpbrk(pattern, WILDCARDS);
	size_t before = paths->count, looked_at = 0;

	if (!add_matches(root, has_wildcard ? "" : pattern, has_wildcard ? pattern : "", &looked_at,
			 paths))
		buf_printf(failure, "a source's path passes more than %zu names", root->max_names);
	else if (!has_wildcard && paths->count == before)
		buf_printf(failure, "there is no '%.200s'", pattern + (*pattern == '/'));
	else
		return true;
	return false;
}
