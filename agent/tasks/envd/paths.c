/* What a caller's path means, and the directories that lead to it. */
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/tasks/envd/call.h"

/* An absolute path keeps each .., which the kernel takes after a symlink, as it does for envd. */
static void add_names(struct buf *path, const char *names, bool collapses)
{
	for (size_t len; *(names += strspn(names, "/")); names += len) {
		len = strcspn(names, "/");
		if (collapses && len == 2 && memcmp(names, "..", 2) == 0) {
			if (path->len)
				buf_truncate(path, (size_t)(strrchr(path->data, '/') - path->data));
		} else if (len != 1 || *names != '.') {
			buf_add_byte(path, '/');
			buf_add(path, names, len);
		}
	}
}

char *envd_path(const struct envd_call *call, const struct record *record, enum envd_tag tag)
{
	AUTO(free) char *given = record_string(record, tag);
	const char *text = given && *given ? given : call->workdir ? call->workdir : "";
	struct buf path = { 0 };

	if (text[0] == '~' && text[1] && text[1] != '/')
		envd_fail(ENVD_INVALID,
			  "cannot expand '%.800s': only ~ and ~/ stand for a home; "
			  "for a name that starts with ~, write ./ before it",
			  text);
	if (*text != '/')
		add_names(&path, call->home, false);
	add_names(&path, text + (*text == '~'), *text != '/');
	if (path.len >= PATH_MAX)
		envd_fail(ENVD_INVALID, "a path may have %d bytes at most", PATH_MAX - 1);
	return path.len ? buf_detach(&path) : xstrdup("/");
}

char *envd_join(const char *directory, const char *name)
{
	return xasprintf("%s/%s", strcmp(directory, "/") == 0 ? "" : directory, name);
}

/* A needless chown would show in a watch. Files in /proc can have no other owner. */
void envd_give_to_user(const struct envd_call *call, const char *path)
{
	struct stat info;

	if (stat(path, &info) == 0 && (info.st_uid != call->uid || info.st_gid != call->gid) &&
	    chown(path, call->uid, call->gid) < 0 && errno != EPERM)
		envd_fail_to("set the owner of", path);
}

void envd_make_parents(const struct envd_call *call, char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		if (mkdir(path, 0755) == 0)
			envd_give_to_user(call, path);
		else if (errno != EEXIST)
			envd_fail_to("make the directory", path);
	}
}

void envd_require_directory(const char *verb, const char *path)
{
	struct stat info;

	if (stat(path, &info) < 0)
		envd_fail_to(verb, path);
	errno = ENOTDIR;
	if (!S_ISDIR(info.st_mode))
		envd_fail_to(verb, path);
}
