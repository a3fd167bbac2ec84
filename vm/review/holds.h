/* Which paths `esq apply` does not write unasked. */
#ifndef ESQ_VM_REVIEW_HOLDS_H
#define ESQ_VM_REVIEW_HOLDS_H

#include "util/mem.h"

/* The temporary names in a directory start with this. */
#define APPLY_DRAFT ".esq-apply.tmp"

enum hold {
	HOLD_NONE,
	HOLD_RUNS_CODE, /* a program on the host may run what the file says */
	HOLD_GIT_DATA, /* a repository's objects, references and index */
	HOLD_HIDDEN, /* --hide covers it, or something that it would replace */
	HOLD_SPECIAL, /* neither a file, a symlink nor a directory */
	HOLD_NAME_TAKEN, /* by another spelling on the host, or by a guest-only directory there */
	HOLD_DIR_MODE, /* a directory that is agreed but for its mode, which either may have changed
			*/
};

/* Judges by the path alone, in any spelling (util/spelling.h). */
enum hold hold_for_path(const char *path, bool is_dir);

/* Whether any name in the path is .git, in which case no patch can hold it. */
bool is_in_git_dir(const char *path);

bool is_apply_draft(const char *path);

/* The word for it in JSON. */
const char *hold_name(enum hold hold);

#endif
