#include "vm/mounts/spec.h"

#include <limits.h>
#include <sys/stat.h>

#include "mux/cow.h"
#include "mux/files.h"
#include "util/files.h"
#include "util/text.h"

#define ALPHANUMERIC "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
#define NAME_CHARACTERS ALPHANUMERIC "._-"

/* A mount over one of these would break the guest. Projects below them are fine. */
static const char *const needed_dirs[] = {
	"/",        "/etc",     "/home",     "/mnt", "/run",     "/tmp",     "/usr",
	"/usr/bin", "/usr/lib", "/usr/sbin", "/var", "/var/lib", "/dev/shm",
};

/* And nothing may lie below these. */
static const char *const system_trees[] = {
	"/bin", "/dev", "/lib", "/lib64", "/proc", "/run/esq", "/sbin", "/sys", "/var/lib/esq",
};

static bool is_name(const char *text, size_t len)
{
	return len >= 1 && len <= MOUNT_NAME_MAX && strchr(ALPHANUMERIC, *text) &&
	       strspn(text, NAME_CHARACTERS) >= len;
}

static bool names_directory(const char *text)
{
	struct err ignored = { 0 };
	AUTO(free) char *path = *text ? path_absolute(text, &ignored) : NULL;

	return path && path_is_directory(path);
}

void mount_words_take_suffix(struct mount_words *words, char *text)
{
	words->says_ro = has_suffix(text, ":ro");
	words->says_rw = has_suffix(text, ":rw");
	if (words->says_ro || words->says_rw)
		*strrchr(text, ':') = '\0';
}

/* Whether what follows the last colon belongs to a directory's name: in DIR alone, or DIR:DIR. */
static bool ends_in_a_name(const char *text)
{
	const char *colon = strrchr(text, ':');
	size_t half = strlen(text) / 2;

	if (strstr(text, ":/"))
		return text[half] == ':' && strlen(text + half + 1) == half &&
		       strncmp(text, text + half + 1, half) == 0;

	AUTO(free) char *before = colon ? xstrndup(text, (size_t)(colon - text)) : NULL;

	return before && names_directory(text) && !names_directory(before);
}

bool mount_words_parse(struct mount_words *words, const char *text, struct err *err)
{
	const char *rest = text;
	size_t name_len = strcspn(text, "=/");

	if (text[name_len] == '=' && (is_name(text, name_len) || !names_directory(text))) {
		words->name = xstrndup(text, name_len);
		rest += name_len + 1;
	}

	AUTO(free) char *path = xstrdup(rest);
	char *colon = NULL;

	if (!ends_in_a_name(path))
		mount_words_take_suffix(words, path);
	for (char *at = path; (at = strstr(at, ":/")); at++)
		colon = at;

	AUTO(free) char *before = colon ? xstrndup(path, (size_t)(colon - path)) : NULL;

	/* PATH:GUEST wins a tie, or a guest could give .:/app another meaning by making `.:`. */
	if (colon && (!names_directory(path) || (*before && names_directory(before)))) {
		words->guest = xstrdup(colon + 1);
		*colon = '\0';
	}
	if (!*path) {
		err_set(err, ERR_INVALID, "cannot mount '%s': it names no directory", text);
		return err_hint(err, "write [NAME=]PATH[:GUEST][:ro], such as app=. or .:/srv/app");
	}
	words->path = path_absolute(path, err);
	return words->path;
}

void mount_words_release(struct mount_words *words)
{
	free(words->name);
	free(words->guest);
	free(words->path);
	*words = (struct mount_words){ 0 };
}

char *mount_default_name(const char *path)
{
	const char *at = strrchr(path, '/') + 1;
	struct buf name = { 0 };

	at += strcspn(at, ALPHANUMERIC);
	while (*at) {
		size_t len = strspn(at, NAME_CHARACTERS);

		if (name.len)
			buf_add_byte(&name, '-');
		buf_add(&name, at, len);
		at += len + strcspn(at + len, NAME_CHARACTERS);
	}
	if (!name.len)
		buf_add_str(&name, "mount");
	buf_truncate(&name, MIN(name.len, MOUNT_NAME_MAX));
	return buf_detach(&name);
}

static bool guest_needs(const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(needed_dirs); i++)
		if (streq(path, needed_dirs[i]))
			return true;
	for (size_t i = 0; i < ARRAY_SIZE(system_trees); i++)
		if (path_is_within(path, system_trees[i]))
			return !path_is_within(path, "/dev/shm");
	return false;
}

bool mount_spec_add_target(struct mount_spec *spec, const char *path, struct err *err)
{
	AUTO(free) char *target = path_collapse(path);

	if (*path != '/' || strlen(target) >= GUEST_PATH_MAX)
		return err_set(err, ERR_INVALID, "'%s' is not an absolute guest path", path);
	if (guest_needs(target)) {
		err_set(err, ERR_INVALID, "cannot mount %s at %s: the guest needs its own",
			spec->host_path, target);
		return err_hint(err, spec->targets.count ? "leave out --preserve-paths"
							 : "choose another guest path");
	}
	if (!strlist_contains(&spec->targets, target))
		strlist_add(&spec->targets, target);
	return true;
}

/* With .. after a symlink, the tidy form of a path is another directory. */
static bool tidy_form_leads_to(const char *path, const char *real_path)
{
	AUTO(free) char *tidy = path_collapse(path);
	AUTO(free) char *real = realpath(tidy, NULL);

	return real && streq(real, real_path);
}

static bool find_host_directory(struct mount_spec *spec, const char *path, struct err *err)
{
	struct stat st;

	if (*path != '/')
		return err_set(err, ERR_INVALID, "cannot mount '%s': it is not absolute", path);
	spec->host_path = realpath(path, NULL);
	if (!spec->host_path || stat(spec->host_path, &st) < 0) {
		err_sys(err, errno, "cannot mount %s", path);
		err->kind = ERR_INVALID;
		return err_hint(err, "give a directory that exists, as [NAME=]PATH[:/GUEST/PATH]");
	}
	if (!S_ISDIR(st.st_mode)) {
		err_set(err, ERR_INVALID, "cannot mount %s: it is not a directory", path);
		return err_hint(err, "mount the directory that holds it, or use esq cp");
	}
	return true;
}

/* What follows a colon in the guest path's last name, or after a directory in a missing path. */
static const char *find_unknown_suffix(const struct mount_words *words)
{
	const char *path = words->guest ? words->guest : words->path;
	const char *colon = strrchr(path, ':');

	if (!colon)
		return NULL;

	size_t len = strcspn(colon, "/");

	if (colon[len + strspn(colon + len, "/")])
		return NULL;
	if (!words->guest) {
		AUTO(free) char *before = xstrndup(path, (size_t)(colon - path));

		return !path_exists(path) && path_is_directory(before) ? colon : NULL;
	}

	/* A directory may appear at its own path, whatever that is. */
	AUTO(free) char *real = realpath(words->path, NULL);

	return streq(path, words->path) || (real && streq(path, real)) ? NULL : colon;
}

static bool check_suffix(const struct mount_words *words, bool *read_only, struct err *err)
{
	const char *unknown = find_unknown_suffix(words);

	if (unknown) {
		err_set(err, ERR_INVALID, "cannot mount %s: '%s' is not a suffix of a mount",
			words->path, unknown);
		return err_hint(err,
				"write [NAME=]PATH[:/GUEST/PATH], and then :ro, :rw or nothing");
	}
	if (*read_only && words->says_rw) {
		err_set(err, ERR_INVALID, "cannot mount %s both read-only and with :rw",
			words->path);
		return err_hint(err, "leave one of the two out");
	}
	*read_only |= words->says_ro;
	return true;
}

bool mount_spec_place(struct mount_spec *spec, const char *name, const char *const *guest_paths,
		      struct err *err)
{
	if (name && !is_name(name, strlen(name))) {
		err_set(err, ERR_INVALID, "'%s' is not a mount name", name);
		return err_hint(err,
				"use up to %d letters, digits, '.', '_' and '-', starting with "
				"a letter or digit",
				MOUNT_NAME_MAX);
	}

	AUTO(free) char *named_after = path_collapse(*guest_paths ? *guest_paths : spec->host_path);

	spec->name = name ? xstrdup(name) : mount_default_name(named_after);

	AUTO(free) char *usual = path_join(MOUNTS_GUEST_DIR, spec->name);

	for (const char *const *path = *guest_paths ? guest_paths : STRINGS(usual); *path; path++)
		if (!mount_spec_add_target(spec, *path, err))
			return false;
	return true;
}

bool mount_spec_follow(struct mount_spec *spec, struct err *err)
{
	AUTO(free) char *given = take_ptr(&spec->host_path);

	return find_host_directory(spec, given, err);
}

bool mount_spec_resolve(struct mount_spec *spec, const struct mount_words *words, bool read_only,
			bool preserve_paths, struct err *err)
{
	if (!check_suffix(words, &read_only, err) || !find_host_directory(spec, words->path, err))
		return false;

	AUTO(free) char *typed = tidy_form_leads_to(words->path, spec->host_path)
					 ? path_collapse(words->path)
					 : xstrdup(spec->host_path);
	AUTO(free) char *name = words->guest ? NULL : mount_default_name(typed);

	spec->read_only = read_only;
	return mount_spec_place(spec, words->name ? words->name : name, STRINGS(words->guest),
				err) &&
	       (!preserve_paths || (mount_spec_add_target(spec, typed, err) &&
				    mount_spec_add_target(spec, spec->host_path, err)));
}

/* The guest files its changes under the folder's real path, and would show none under another. */
static bool refuse_moved_copy(const char *path, const char *real, struct err *err)
{
	AUTO(buf_release) struct buf quoted = { 0 };

	if (real) {
		err_set(err, ERR_CONFLICT, "its changes lie over %s, which now leads to %s", path,
			real);
		return err_hint(err, "put the folder back in its place");
	}
	text_add_shell_quoted(&quoted, path);
	err_set(err, ERR_CONFLICT, "its changes lie over %s, which is gone", path);
	return err_hint(err, "put the folder back, or make an empty one with `mkdir -p %s`",
			quoted.data);
}

bool mount_spec_check_place(const struct mount_spec *spec, struct err *err)
{
	AUTO(mount_spec_release) struct mount_spec now = { 0 };

	if (find_host_directory(&now, spec->host_path, err) && now.host_path &&
	    streq(now.host_path, spec->host_path))
		return true;
	if (spec->copy_on_write &&
	    (now.host_path ? !streq(now.host_path, spec->host_path) : err->sys_errno == ENOENT))
		return refuse_moved_copy(spec->host_path, now.host_path, err);
	if (now.host_path && !streq(now.host_path, spec->host_path))
		err_set(err, ERR_INVALID,
			"cannot mount %s: it now leads to %s, through a link that a guest may have "
			"made",
			spec->host_path, now.host_path);
	return err_hint(err, "put the folder back, or take '%s' away with `esq unmount`",
			spec->name);
}

bool mount_spec_equal(const struct mount_spec *spec, const struct mount_spec *other)
{
	bool equal = streq(spec->name, other->name) && streq(spec->host_path, other->host_path) &&
		     spec->read_only == other->read_only &&
		     spec->copy_on_write == other->copy_on_write &&
		     spec->targets.count == other->targets.count;

	for (size_t i = 0; equal && i < spec->targets.count; i++)
		equal = streq(spec->targets.items[i], other->targets.items[i]);
	return equal;
}

bool mount_spec_fits(const struct mount_spec *spec, const struct mount_spec *other, struct err *err)
{
	if (streq(spec->name, other->name)) {
		err_set(err, ERR_CONFLICT, "cannot mount %s: the name '%s' is taken by %s",
			spec->host_path, spec->name, other->host_path);
		return err_hint(err, "give it another name, as NAME=PATH");
	}

	/* Nobody asked for a git directory to be read-only. */
	if (spec->read_only != other->read_only && !(spec->read_only ? spec : other)->work_tree &&
	    (path_is_within(spec->host_path, other->host_path) ||
	     path_is_within(other->host_path, spec->host_path))) {
		err_set(err, ERR_CONFLICT,
			"cannot mount %s: it overlaps %s, and only one of them is read-only",
			spec->host_path, other->host_path);
		return err_hint(err, "give both the same mode, or use --hide");
	}
	for (size_t i = 0; i < spec->targets.count; i++) {
		if (!strlist_contains(&other->targets, spec->targets.items[i]))
			continue;
		err_set(err, ERR_CONFLICT, "cannot mount %s at %s: '%s' is mounted there",
			spec->host_path, spec->targets.items[i], other->name);
		return err_hint(err, "choose another guest path, as PATH:GUEST");
	}
	return true;
}

bool mount_spec_holds(const struct mount_spec *outer, const struct mount_spec *inner)
{
	/* A git directory shows no work tree that lies in it. */
	return (!outer->work_tree || inner->work_tree) &&
	       !streq(inner->host_path, outer->host_path) &&
	       path_is_within(inner->host_path, outer->host_path);
}

void mount_spec_tie(struct mount_spec *git, const struct mount_spec *work_tree,
		    const char *own_git_dir)
{
	git->work_tree = xmalloc(sizeof(*work_tree));
	*git->work_tree = mount_spec_copy(work_tree);
	git->own_git_dir = xstrdup(own_git_dir);
}

/* With the folder in it, so that a save never lays one project's changes over another. */
char *mount_spec_cow_key(const struct mount_spec *spec)
{
	const struct mount_spec *folder = spec->work_tree ? spec->work_tree : spec;

	return xasprintf("%s-%s%s", folder->name,
			 short_digest(folder->host_path, strlen(folder->host_path)).text,
			 spec->work_tree ? COW_GIT_SUFFIX : "");
}

struct mount_spec mount_spec_copy(const struct mount_spec *spec)
{
	struct mount_spec copy = *spec;

	copy.name = xstrdup(spec->name);
	copy.host_path = xstrdup(spec->host_path);
	copy.targets = (struct strlist){ 0 };
	strlist_add_all(&copy.targets, strlist_vector(&spec->targets));
	if (spec->work_tree)
		mount_spec_tie(&copy, spec->work_tree, spec->own_git_dir);
	return copy;
}

void mount_spec_release(struct mount_spec *spec)
{
	free(spec->name);
	free(spec->host_path);
	strlist_release(&spec->targets);
	if (spec->work_tree)
		mount_spec_release(spec->work_tree);
	free(spec->work_tree);
	free(spec->own_git_dir);
	*spec = (struct mount_spec){ 0 };
}
