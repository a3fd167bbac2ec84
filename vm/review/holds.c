#include "vm/review/holds.h"

#include <string.h>

#include "util/spelling.h"
#include "util/strlist.h"

/* clang-format off */
static const char *const runs_code[] = {
	/* shells */
	".envrc", ".direnv", ".mise.toml", "mise.toml", ".mise.local.toml", "mise.local.toml",
	/* version control */
	".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.y*ml", ".lefthook*", ".hg",
	/* editors */
	".vscode", "*.code-workspace", ".devcontainer*", ".idea", ".zed", ".exrc", ".nvim.lua",
	".nvimrc", ".vimrc", ".dir-locals*.el",
	/* coding agents, and esq's own project file */
	".claude", ".mcp.json", ".codex", ".cursor", ".gemini", ".pi", "opencode.json*", ".opencode",
	".esq*", ".sbx.toml",
	NULL,
};

/* Right inside a git directory. Any other name there may steer git. */
static const char *const git_data[] = {
	"objects", "refs", "reftable", "logs", "index", "sharedindex.*", "packed-refs", "*HEAD",
	"*MSG", "MERGE_MODE", "AUTO_MERGE", "description", "branches", "info", "shallow", "rr-cache",
	"gc.*", "*.lock",
	NULL,
};
/* clang-format on */

static bool name_matches(const char *name, size_t len, const char *const *patterns)
{
	AUTO(free) char *copy = xstrndup(name, len);
	AUTO(spelling_release) struct spelling spelling = spelling_of_name(copy);

	for (; *patterns; patterns++)
		if (spelling_is(&spelling, *patterns))
			return true;
	return false;
}

/* What follows the first name .git, or NULL. */
static const char *after_git_dir(const char *path)
{
	for (const char *name = path;; name++) {
		size_t len = strcspn(name, "/");

		if (name_matches(name, len, STRINGS(".git")))
			return name + len;
		name += len;
		if (!*name)
			return NULL;
	}
}

bool is_in_git_dir(const char *path)
{
	return after_git_dir(path);
}

bool is_apply_draft(const char *path)
{
	return name_matches(path, strlen(path), STRINGS("*" APPLY_DRAFT "*"));
}

enum hold hold_for_path(const char *path, bool is_dir)
{
	const char *inside = after_git_dir(path);

	if (inside && *inside && name_matches(inside + 1, strcspn(inside + 1, "/"), git_data))
		return HOLD_GIT_DATA;
	if (inside)
		return HOLD_RUNS_CODE;
	for (const char *name = path;; name++) {
		size_t len = strcspn(name, "/");

		if (name_matches(name, len, runs_code))
			return HOLD_RUNS_CODE;

		/* With this file, git takes any directory for a repository and obeys its config. */
		if (!name[len])
			return !is_dir && name_matches(name, len, STRINGS("HEAD")) ? HOLD_RUNS_CODE
										   : HOLD_NONE;
		name += len;
	}
}

const char *hold_name(enum hold hold)
{
	static const char *const names[] = {
		[HOLD_RUNS_CODE] = "runsCode",   [HOLD_GIT_DATA] = "gitData",
		[HOLD_HIDDEN] = "hidden",        [HOLD_SPECIAL] = "special",
		[HOLD_NAME_TAKEN] = "nameTaken", [HOLD_DIR_MODE] = "directoryMode",
	};

	return names[hold];
}
