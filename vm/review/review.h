/*
 * The changes in a running sandbox's copy-on-write mounts. Any thread may call. Results are the
 * JSON of docs/review.md, for the caller to free.
 */
#ifndef ESQ_VM_REVIEW_REVIEW_H
#define ESQ_VM_REVIEW_REVIEW_H

#include "vm/review/patch.h"
#include "vm/vm.h"

/* Every field may be zero. */
struct review_scope {
	const char *mount; /* else the only one, else the one that holds cwd */
	const char
		*cwd; /* on the host. Paths start there if it is in the folder, else at the top */
	const char *const *paths;
	bool folds_ignored; /* the result only counts what git ignores; an apply still writes it */
};

struct patch_output {
	enum patch_style style;
	int fd; /* -1 puts it in the result instead */
	size_t max_bytes; /* in the result */
};

bool review_has_mounts(struct vm *vm);

cJSON *review_diff(struct vm *vm, const struct review_scope *scope,
		   const struct patch_output *output, struct err *err);

/* After a conflict the result has "applied": false. */
cJSON *review_apply(struct vm *vm, const struct review_scope *scope,
		    const struct apply_options *options, struct err *err);

/* Also does as review_fetch_commits, and brings the host's branch and index to the guest's HEAD. */
cJSON *review_apply_with_commits(struct vm *vm, const struct review_scope *scope,
				 const char *remote, const struct apply_options *options,
				 struct err *err);

/* Means the newest apply of the sandbox; else of the folder; else of, or from, where cwd is. */
struct undo_request {
	const char *sandbox, *folder, *cwd, *mount; /* each may be NULL */
	bool redo; /* means the newest undo instead */
	bool force;
};

/* Needs no sandbox, only the state folder. The result is like that of an apply. */
cJSON *review_undo(const char *state, const struct undo_request *request, struct err *err);

/* The same for the folder of a mount. */
cJSON *review_undo_in(struct vm *vm, const struct review_scope *scope, bool redo, bool force,
		      struct err *err);

/* With `keep`, first does as review_keep, and drops nothing unless that is whole. */
cJSON *review_discard(struct vm *vm, const struct review_scope *scope, bool keep, struct err *err);

/* Fetches the guest's new commits into the host's repository, as refs/remotes/esq/REMOTE/. */
cJSON *review_fetch_commits(struct vm *vm, const struct review_scope *scope, const char *remote,
			    struct err *err);

/* Writes what is unapplied in each mount to the state folder. The same work gets the same name. */
cJSON *review_keep(struct vm *vm, struct err *err);

/* Tells the user what review_keep has returned. */
void review_report_kept(const cJSON *kept);

/* The same for one mount of those, or for what review_discard has returned. */
void review_report_mount(const cJSON *mount);

#endif
