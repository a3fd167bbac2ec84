/* What the files that implement review.h share: one look at one mount. */
#ifndef ESQ_VM_REVIEW_SESSION_H
#define ESQ_VM_REVIEW_SESSION_H

#include "vm/review/journal.h"
#include "vm/review/review.h"

/* The most that one look takes from the guest. It waits in a file with no name. */
#define REVIEW_MAX_BYTES ((uint64_t)8 * GIB)

/* Of a commit that is to join the host's branch: its listing by git ls-tree, and a changed file. */
#define COMMITTED_TREE_MAX (64 * MIB)
#define COMMITTED_FILE_MAX (128 * MIB)

struct review {
	struct vm *vm; /* NULL for an undo */
	struct folder folder;
	char *own_git_dir; /* as in a mount_spec, if the folder has its repository outside */
	struct reads *reads;
	struct pathspec paths;
	struct inventory inventory;
	struct changes changes;
	void *contents; /* mapped; the changes' data points into it */
	size_t contents_len;
};

#define REVIEW_INIT ((struct review){ .folder = FOLDER_INIT })

/* A file in the state folder that is removed unless it is renamed. */
struct draft {
	char *path;
	int fd;
};

#define DRAFT_INIT ((struct draft){ .fd = -1 })

bool draft_create(struct draft *draft, struct vm *vm, struct err *err);
void draft_release(struct draft *draft);
#define auto_draft_release draft_release

/* Finds the mount and the paths. Close it after a failure too. */
bool review_open(struct review *review, struct vm *vm, const struct review_scope *scope,
		 struct err *err);
void review_close(struct review *review);
#define auto_review_close review_close

/* Fills in the inventory; the changes, from that; or both, with a check of the paths between. */
bool review_list(struct review *review, struct err *err);
bool review_compare(struct review *review, struct err *err);
bool review_gather(struct review *review, struct err *err);

/* Like review_gather, and then merges and marks what git ignores, as a diff or an apply does. */
bool review_prepare(struct review *review, const struct review_scope *scope, bool merges,
		    struct err *err);

/* The rest of review_apply. */
cJSON *review_apply_prepared(struct review *review, const struct review_scope *scope,
			     const struct apply_options *options, struct err *err);

/* Fails if the commit `to` brings what no diff showed. `raw` has the fields of diff-tree -r -z. */
bool review_check_shown(struct review *review, const struct apply_options *options, const char *to,
			const struct strlist *raw, struct err *err);

/* Like review_apply, once the changes are gathered, but the guest is not told. */
cJSON *review_write(struct review *review, struct journal *journal,
		    const struct apply_options *options, struct err *err);

/* Adds to the result what review_keep has for a mount, or fails if that would not be whole. */
bool review_keep_whole(struct review *review, cJSON *result, struct err *err);

/* The names of the copy-on-write mounts. */
void review_mounts(struct vm *vm, struct strlist *names);

/* Runs a task of mux/cow.h. extra is a further argument, or NULL. */
bool review_task(const struct review *review, const char *task, const char *extra,
		 const struct buf *input, struct buf *output, struct err *err);

/* An object that names the mount. */
cJSON *review_result(const struct review *review);

/* Like review_diff, once the changes are gathered. */
cJSON *review_describe(struct review *review, const struct patch_output *output, struct err *err);

/* Whether the guest has added to the objects of the repository at the top, or of its .git. */
bool review_has_git_objects(const struct review *review);
bool review_has_inner_objects(const struct review *review);

/* Writes the guest's new commits to an empty file as a git bundle; nothing if there are none. */
bool review_write_bundle(const struct review *review, int fd, struct err *err);

/* The same for the changed hooks and settings of repositories, as a tar file. */
bool is_git_file_to_keep(const struct change *change);
bool review_write_git_files(const struct review *review, int fd, struct err *err);

/* The id of the guest's HEAD, or "" if it has no commit. The caller frees it. */
char *review_guest_head(const struct review *review, struct err *err);

/* Runs a command with its stdout going to fd, up to its max_output. */
bool review_run_into(const struct review *review, struct process_spec spec, int fd,
		     struct err *err);

#endif
