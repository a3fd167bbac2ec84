#include "vm/mounts/exposure.h"

#include <ctype.h>
#include <limits.h>
#include <sys/stat.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/git_dir.h"

#define LINKS_MAX 40

/* macOS shows /Users and the like here too, through links that realpath does not see. */
#define DATA_VOLUME "/System/Volumes/Data"

/* A code point that HFS+ and ext4's casefold skip; and what normalising makes of some others. */
#define IGNORABLE "\xe2\x80\x8c"
#define ASCII_WITH_EQUIVALENTS "K;`"

static bool same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/*
 * The length of the start of path that names the directory, or -1. Not by text alone: a bind mount
 * or a file system that folds names gives a directory several paths.
 */
static ssize_t find_top(const char *path, const char *dir)
{
	AUTO(free) char *above = xstrdup(path);
	struct stat top, st;

	if (path_is_within(path, dir))
		return (ssize_t)strlen(dir);
	if (stat(dir, &top) < 0)
		return -1;
	for (char *slash; (slash = strrchr(above, '/')) && slash != above;) {
		*slash = '\0';
		if (lstat(above, &st) == 0 && same_file(&st, &top))
			return slash - above;
	}
	return -1;
}

static bool is_open_alias(const struct globs *globs, const struct glob_state *state,
			  const char *path, const struct stat *st)
{
	struct stat found;

	return globs_step(globs, state, path_name(path), NULL) == GLOB_NONE &&
	       lstat(path, &found) == 0 && same_file(&found, st);
}

/* Whether the directory may also answer to a spelling that no pattern covers. */
static bool has_open_spelling(const struct globs *globs, const struct glob_state *state,
			      const char *path, const struct stat *st)
{
	AUTO(free) char *other_case = xstrdup(path);
	AUTO(free) char *padded = xasprintf("%s" IGNORABLE, path);

	for (char *at = strrchr(other_case, '/'); *at; at++) {
		if (*at & 0x80 || strchr(ASCII_WITH_EQUIVALENTS, *at))
			return true;
		*at = (char)(islower((unsigned char)*at) ? toupper : tolower)((unsigned char)*at);
	}
	return is_open_alias(globs, state, other_case, st) ||
	       is_open_alias(globs, state, padded, st);
}

/* Judges the last name of path and steps into it. Guest-only patterns cover directories only. */
static bool shows_name(const struct globs *globs, struct glob_state *state, const char *path,
		       bool is_last)
{
	const struct glob_state dir = *state;
	enum glob_kind kind = globs_step(globs, &dir, path_name(path), state);
	struct stat st;

	if (kind != GLOB_GUEST_ONLY)
		return kind == GLOB_NONE;
	if (lstat(path, &st) < 0 || !S_ISDIR(st.st_mode))
		return is_last;
	return has_open_spelling(globs, &dir, path, &st);
}

bool mount_shows(const struct mount_spec *spec, const struct globs *globs, const char *real_path)
{
	ssize_t top = find_top(real_path, spec->host_path);
	struct glob_state state = mount_top_state(spec, globs);

	if (top < 0)
		return false;
	for (const char *at = real_path + top; *(at += strspn(at, "/"));) {
		at += strcspn(at, "/");

		AUTO(free) char *path = xstrndup(real_path, (size_t)(at - real_path));

		if (!shows_name(globs, &state, path, !*at))
			return false;
	}
	return true;
}

static enum exposure exposure_of_name(const struct mount_grants *grants, const char *real_path)
{
	AUTO(free) char *alias =
		path_is_directory(DATA_VOLUME) ? xasprintf(DATA_VOLUME "%s", real_path) : NULL;
	enum exposure most = EXPOSED_NOT;

	for (size_t i = 0; i < grants->count; i++)
		if (mount_shows(&grants->specs[i], &grants->globs, real_path) ||
		    (alias && mount_shows(&grants->specs[i], &grants->globs, alias)))
			most = MAX(most,
				   grants->specs[i].read_only ? EXPOSED_TO_READ : EXPOSED_TO_WRITE);
	return most;
}

static enum exposure follow(const struct mount_grants *grants, const char *path, int links_left)
{
	for (const char *at = path; *(at += strspn(at, "/"));) {
		char target[PATH_MAX] = "";

		at += strcspn(at, "/");

		/* No name before the last is a link, so .. can be taken as text. */
		AUTO(free) char *typed = xstrndup(path, (size_t)(at - path));
		AUTO(free) char *link = path_collapse(typed);

		if (readlink(link, target, sizeof(target) - 1) < 0)
			continue;
		if (exposure_of_name(grants, link) == EXPOSED_TO_WRITE)
			return EXPOSED_TO_WRITE;

		AUTO(free) char *dir = path_parent(link);
		AUTO(free) char *next = xasprintf("%s/%s%s", *target == '/' ? "" : dir, target, at);

		return links_left ? follow(grants, next, links_left - 1) : EXPOSED_NOT;
	}

	AUTO(free) char *real_path = path_collapse(path);

	return exposure_of_name(grants, real_path);
}

enum exposure exposure_of(const struct mount_grants *grants, const char *path)
{
	return follow(grants, path, LINKS_MAX);
}

/* PATH_MAX bounds the depth. */
static char *search(const struct globs *globs, const struct glob_state *state, const char *dir,
		    const struct stat *file)
{
	AUTO(strlist_release) struct strlist names = { 0 };
	char *found = NULL;

	list_dir(dir, &names, &(struct err){ 0 });
	for (size_t i = 0; !found && i < names.count; i++) {
		AUTO(free) char *path = path_join(dir, names.items[i]);
		struct glob_state below = *state;
		struct stat st;

		if (lstat(path, &st) < 0 || st.st_dev != file->st_dev ||
		    !shows_name(globs, &below, path, true))
			continue;
		if (same_file(&st, file))
			found = take_ptr(&path);
		else if (S_ISDIR(st.st_mode))
			found = search(globs, &below, path, file);
	}
	return found;
}

char *find_shown_hard_link(const struct mount_grants *grants, const char *path)
{
	char *found = NULL;
	struct stat file;

	if (stat(path, &file) < 0 || !S_ISREG(file.st_mode) || file.st_nlink < 2)
		return NULL;
	for (size_t i = 0; !found && i < grants->count; i++) {
		const struct glob_state top = mount_top_state(&grants->specs[i], &grants->globs);

		found = search(&grants->globs, &top, grants->specs[i].host_path, &file);
	}
	return found;
}
