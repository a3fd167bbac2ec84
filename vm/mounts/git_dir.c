#include "vm/mounts/git_dir.h"

#include <fcntl.h>
#include <fnmatch.h>

#include "util/files.h"
#include "util/text.h"
#include "vm/mounts/git_text.h"

/* clang-format off */
/* What all work trees of a repository write. Not rr-cache, where git would copy any host file. */
static const char *const common_data[] = {
	"objects/[0-9a-f][0-9a-f]", "objects/pack", "objects/tmp_*", "objects/*.lock",
	"objects/bitmap-ref-tips_*", "objects/info/packs*", "objects/info/commit-graph*",
	"objects/info/tmp_*", "refs/*", "logs/refs", "packed-refs", "packed-refs.*", "reftable/*",
	"shallow", "shallow.lock", "shallow_*", "lfs", "gc.pid*", "info/refs*",
	NULL,
};

/* What a work tree writes in its own git directory. */
static const char *const own_data[] = {
	"*HEAD", "*HEAD.lock", "index*", "sharedindex*", "next-index-*", "*MSG*", "MERGE_*",
	"AUTO_MERGE*", "BISECT_*", "NOTES_*", "EDIT_DESCRIPTION", "ADD_EDIT.patch",
	"addp-hunk-edit.diff", "logs", "refs", "reftable", "rebase-*", "sequencer",
	"info/sparse-checkout*",
	NULL,
};

/* What else a worktree reads of the common directory. */
static const char *const common_names[] = {
	"HEAD", "config", "config.worktree", "description", "hooks", "index", "info", "logs",
	"objects", "refs", "reftable", "rr-cache", "sharedindex.*", "worktrees",
	NULL,
};
/* clang-format on */

static bool matches(const char *path, const char *const *patterns, int flags)
{
	for (; *patterns; patterns++)
		if (fnmatch(*patterns, path, flags) == 0)
			return true;
	return false;
}

static bool is_among(const char *path, const char *const *patterns)
{
	return matches(path, patterns, FNM_PATHNAME | FNM_LEADING_DIR);
}

static bool has(const char *dir, const char *name)
{
	AUTO(free) char *path = path_join(dir, name);

	return path_exists(path);
}

static bool read_in(const char *dir, const char *name, struct buf *text)
{
	AUTO(free) char *path = path_join(dir, name);

	return git_read_text(AT_FDCWD, path, text);
}

static char *read_pointer(const char *dir, const char *name, const char *prefix)
{
	AUTO(buf_release) struct buf text = { 0 };

	return read_in(dir, name, &text) ? git_pointer_path(buf_str(&text), prefix) : NULL;
}

/* By the directory of the .git file, since the guest could put a link in the file's place. */
static bool worktree_points_to(const char *own, const char *folder)
{
	AUTO(free) char *pointer = read_pointer(own, "gitdir", "");
	AUTO(free) char *above = path_parent(own);

	if (!pointer || !has_suffix(pointer, "/.git") || !streq(path_name(above), "worktrees"))
		return false;

	AUTO(free) char *named = git_resolve(own, path_parent(pointer));

	return named && streq(named, folder);
}

static bool config_points_to(const char *own, const char *config, const char *folder)
{
	AUTO(buf_release) struct buf text = { 0 };
	AUTO(free) char *named = read_in(own, config, &text) && text.len
					 ? git_resolve(own, git_config_take_work_tree(text.data))
					 : NULL;

	return named && streq(named, folder);
}

/* With such a name, a guest cannot dress up a folder that it could once write as a repository. */
static bool is_repository(const char *dir)
{
	return matches(dir, STRINGS("*.git", "*/.bare", "*.git/*modules/*", "*/.bare/*modules/*"),
		       0) &&
	       has(dir, "HEAD") && has(dir, "objects") && has(dir, "refs");
}

/* The guest may have written the .git file and any commondir, so neither alone is believed. */
static char *find_common_dir(const char *own, const char *folder)
{
	if (worktree_points_to(own, folder)) {
		AUTO(free) char *worktrees = path_parent(own);

		return path_parent(worktrees);
	}
	if (config_points_to(own, "config", folder) ||
	    config_points_to(own, "config.worktree", folder))
		return xstrdup(own);
	return NULL;
}

bool git_dir_find(struct mount_spec *git, const struct mount_spec *work_tree)
{
	const char *folder = work_tree->host_path;
	AUTO(free) char *own =
		git_resolve(folder, read_pointer(folder, ".git", GIT_POINTER_PREFIX));
	AUTO(free) char *real = own ? realpath(own, NULL) : NULL;
	AUTO(free) char *common = real && streq(real, own) && !path_is_within(own, folder)
					  ? find_common_dir(own, folder)
					  : NULL;

	if (!common || !is_repository(common))
		return false;
	*git = (struct mount_spec){
		.name = xasprintf("%s" MOUNT_GIT_SUFFIX, work_tree->name),
		.host_path = xstrdup(common),
		.read_only = work_tree->read_only,
		.copy_on_write = work_tree->copy_on_write,
		.cow_owner = work_tree->cow_owner,
	};
	strlist_printf(&git->targets, GIT_DIRS_IN_GUEST "/%s", work_tree->name);
	mount_spec_tie(git, work_tree, own + strlen(common));
	return true;
}

struct glob_state mount_top_state(const struct mount_spec *spec, const struct globs *globs)
{
	struct glob_state state = globs->top;

	if (spec->work_tree)
		globs_step(globs, &state, ".git", &state);
	return state;
}

bool git_dir_shows(const struct mount_spec *git, const struct globs *globs, const char *name)
{
	return globs_step(globs, &globs->top, ".git", NULL) != GLOB_HIDE &&
	       (!*git->own_git_dir || is_among(name, common_names) || is_among(name, common_data));
}

/* A submodule's name may have slashes. Its git directory is the first that has a config. */
static const char *skip_submodule(const char *path, const char *from)
{
	for (const char *slash = strchr(from, '/'); slash; slash = strchr(slash + 1, '/')) {
		AUTO(free) char *dir = xstrndup(path, (size_t)(slash - path));

		if (has(dir, "config") && has(dir, "HEAD"))
			return slash + 1;
	}
	return "";
}

bool git_dir_may_change(const struct mount_spec *git, const char *path)
{
	AUTO(free) char *full = path_join(git->host_path, path);
	AUTO(free) char *own = xasprintf("%s%s/", git->host_path, git->own_git_dir);
	const char *rest = skip_prefix(full, own), *name;

	if (!rest)
		return is_among(path, common_data);

	bool is_common_too = !*git->own_git_dir;

	for (; (name = skip_prefix(rest, "modules/")); is_common_too = true)
		rest = skip_submodule(full, name);
	return is_among(rest, own_data) || (is_common_too && is_among(rest, common_data));
}
