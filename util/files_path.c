#include "util/files.h"

#include <pwd.h>
#include <sys/stat.h>

#include "util/text.h"

char *path_join(const char *dir, const char *name)
{
	return xasprintf("%s%s%s", dir, !*dir || has_suffix(dir, "/") ? "" : "/", name);
}

char *path_parent(const char *path)
{
	size_t len = strlen(path);

	while (len > 1 && path[len - 1] == '/')
		len--;
	while (len && path[len - 1] != '/')
		len--;
	while (len > 1 && path[len - 1] == '/')
		len--;
	return len ? xstrndup(path, len) : xstrdup(".");
}

const char *path_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static char *home_directory(struct err *err)
{
	const char *home = getenv("HOME");
	struct passwd entry, *found = NULL;
	char strings[4096];

	if (home && *home)
		return xstrdup(home);
	if (getpwuid_r(getuid(), &entry, strings, sizeof(strings), &found) == 0 && found)
		return xstrdup(found->pw_dir);
	err_set(err, ERR_FAILED, "cannot find your home directory");
	err_hint(err, "set HOME");
	return NULL;
}

static void add_components(struct buf *out, const char *path)
{
	while (*(path += strspn(path, "/"))) {
		size_t len = strcspn(path, "/");

		if (len != 1 || *path != '.') {
			buf_add_byte(out, '/');
			buf_add(out, path, len);
		}
		path += len;
	}
}

char *path_absolute(const char *path, struct err *err)
{
	bool in_home = streq(path, "~") || skip_prefix(path, "~/");
	AUTO(free) char *home = in_home ? home_directory(err) : NULL;
	struct buf absolute = { 0 };

	if (in_home && !home)
		return NULL;
	if (*(home ? home : path) != '/') {
		AUTO(free) char *current = getcwd(NULL, 0);

		if (!current) {
			err_sys(err, errno, "cannot find the current directory");
			return NULL;
		}
		add_components(&absolute, current);
	}
	add_components(&absolute, home ? home : "");
	add_components(&absolute, home ? path + 1 : path);
	if (!absolute.len)
		buf_add_byte(&absolute, '/');
	return buf_detach(&absolute);
}

char *path_collapse(const char *path)
{
	struct buf tidy = { 0 };

	for (size_t len; *path; path += len) {
		path += strspn(path, "/");
		len = strcspn(path, "/");
		if (len == 2 && path[0] == '.' && path[1] == '.') {
			if (tidy.len)
				buf_truncate(&tidy, (size_t)(strrchr(tidy.data, '/') - tidy.data));
		} else if (len > 1 || (len == 1 && path[0] != '.')) {
			buf_add_byte(&tidy, '/');
			buf_add(&tidy, path, len);
		}
	}
	if (!tidy.len)
		buf_add_byte(&tidy, '/');
	return buf_detach(&tidy);
}

bool path_exists(const char *path)
{
	return access(path, F_OK) == 0;
}

static bool is_program(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISREG(st.st_mode) && access(path, X_OK) == 0;
}

char *path_find_program(const char *name)
{
	const char *dirs = getenv("PATH");

	if (strchr(name, '/'))
		return is_program(name) ? xstrdup(name) : NULL;
	if (!dirs)
		dirs = "/usr/local/bin:/usr/bin:/bin";
	/* An empty entry would mean the current directory, which a guest may be able to write. */
	while (*(dirs += strspn(dirs, ":"))) {
		size_t len = strcspn(dirs, ":");
		AUTO(free) char *dir = xstrndup(dirs, len);
		AUTO(free) char *path = path_join(dir, name);

		if (is_program(path))
			return take_ptr(&path);
		dirs += len;
	}
	return NULL;
}

bool path_is_directory(const char *path)
{
	struct stat st;

	return stat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

bool path_is_within(const char *path, const char *dir)
{
	const char *rest = skip_prefix(path, dir);

	return rest && (*rest == '\0' || *rest == '/' || streq(dir, "/"));
}
