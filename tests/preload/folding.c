/*
 * Preloaded, this makes the directories below ESQ_TEST_FOLDING behave as APFS does for a few
 * letters: a name is stored as it was made, and is found by any spelling.
 */
#include <ctype.h>
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define STORED(dir, name) stored(dir, name, (char[NAME_MAX + 1]){ 0 })

static const char *const folds[][2] = {
	{ "\u017f", "s" },       { "\u212a", "k" },       { "\u00df", "ss" }, { "\ufb01", "fi" },
	{ "\u00e9", "e\u0301" }, { "\u00c9", "e\u0301" }, { "\u200c", "" },
};

static const char *fold(const char *name, char *out)
{
	for (char *end = out; *name;) {
		size_t i = 0, count = sizeof(folds) / sizeof(*folds);

		while (i < count && strncmp(name, folds[i][0], strlen(folds[i][0])) != 0)
			i++;
		if (i < count)
			end = stpcpy(end, folds[i][1]);
		else
			*end++ = (char)tolower((unsigned char)*name);
		name += i < count ? strlen(folds[i][0]) : 1;
	}
	return out;
}

static const char *stored(int dir, const char *name, char *found)
{
	const char *top = getenv("ESQ_TEST_FOLDING");
	char link[64], path[PATH_MAX] = "", wanted[2 * NAME_MAX] = "";
	int saved = errno;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", dir);
	if (top && *name && !strchr(name, '/') && strlen(name) <= NAME_MAX &&
	    faccessat(dir, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
	    readlink(link, path, sizeof(path) - 1) > 0 && strncmp(path, top, strlen(top)) == 0) {
		DIR *stream = opendir(link);

		fold(name, wanted);
		for (const struct dirent *entry; stream && (entry = readdir(stream));)
			if (strcmp(fold(entry->d_name, (char[2 * NAME_MAX]){ 0 }), wanted) == 0)
				name = memcpy(found, entry->d_name, strlen(entry->d_name) + 1);
		if (stream)
			closedir(stream);
	}
	errno = saved;
	return name;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
int openat(int dir, const char *name, int flags, ...)
{
	va_list rest;

	va_start(rest, flags);

	mode_t mode = va_arg(rest, mode_t);

	va_end(rest);
	return NEXT(openat)(dir, STORED(dir, name), flags, mode);
}

int statx(int dir, const char *name, int flags, unsigned mask, struct statx *st)
{
	return NEXT(statx)(dir, STORED(dir, name), flags, mask, st);
}

int fstatat(int dir, const char *name, struct stat *st, int flags)
{
	return NEXT(fstatat)(dir, STORED(dir, name), st, flags);
}

ssize_t readlinkat(int dir, const char *name, char *target, size_t size)
{
	return NEXT(readlinkat)(dir, STORED(dir, name), target, size);
}

int mkdirat(int dir, const char *name, mode_t mode)
{
	return NEXT(mkdirat)(dir, STORED(dir, name), mode);
}

int symlinkat(const char *target, int dir, const char *name)
{
	return NEXT(symlinkat)(target, dir, STORED(dir, name));
}

int linkat(int from_dir, const char *from, int to_dir, const char *to, int flags)
{
	return NEXT(linkat)(from_dir, STORED(from_dir, from), to_dir, STORED(to_dir, to), flags);
}

int unlinkat(int dir, const char *name, int flags)
{
	return NEXT(unlinkat)(dir, STORED(dir, name), flags);
}

int renameat2(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
	return NEXT(renameat2)(from_dir, STORED(from_dir, from), to_dir, STORED(to_dir, to), flags);
}

int renameat(int from_dir, const char *from, int to_dir, const char *to)
{
	return NEXT(renameat)(from_dir, STORED(from_dir, from), to_dir, STORED(to_dir, to));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
