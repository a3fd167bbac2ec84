/* How the guest's view differs from the host's folder. This part needs no VM. */
#ifndef ESQ_VM_REVIEW_CHANGES_H
#define ESQ_VM_REVIEW_CHANGES_H

#include "vm/mounts/version.h"
#include "vm/review/folder.h"
#include "vm/review/holds.h"
#include "vm/review/inventory.h"
#include "vm/review/pathspec.h"

struct journal;

struct change {
	char *path;
	uint32_t old_mode, new_mode; /* 0 where there is nothing */
	uint64_t old_size, old_ctime;
	const char *data; /* the new content or link target, once it is fetched; borrowed */
	uint64_t size;
	uint64_t stamp; /* the guest's */
	const struct change *twin; /* the other half of a rename, or NULL */
	enum hold hold;
	bool conflict; /* the host has changed the file since the guest last saw it */
	bool incomplete; /* a crash may have cut it short */
	bool agreed; /* both sides have the same, from the start or by an apply */
	bool vanished; /* the guest has removed it since it was listed */
	size_t ignored_len; /* of the path's start that git ignores, or 0 */

	/* After a merge, data and size are its result, and these say what the guest has. */
	char *merged; /* the same as data, but owned; else NULL */
	const char *guest_data;
	uint64_t guest_size;

	/* These are for apply_options.restores. */
	uint32_t uid, gid;
	struct timespec mtime;

	/* These are set by changes_apply. */
	bool due; /* it was to be written */
	struct version kept, written; /* what the journal has of the host's, and what replaces it */
	bool has_writer; /* a conflict: a program on the host has the file open for writing */
	bool overtaken; /* a conflict that came about during the apply, so it was not written */
	char *saved_as; /* if that left two versions of the host's, the path of the other one */
	bool touched; /* the host no longer has what was kept */
};

/* Zero is empty. */
struct changes {
	struct change *items; /* in tree order */
	size_t count, capacity;
};

/* Adds a change from what the host has to nothing. The result is good until the next call. */
struct change *changes_add(struct changes *changes, const char *path, const struct host_stat *old);
void changes_sort(struct changes *changes);

/*
 * Finds what may differ among the paths. Git's data counts as HOLD_RUNS_CODE where a path leads
 * into its git directory.
 */
bool changes_find(struct changes *changes, struct folder *folder, const struct inventory *inventory,
		  const struct pathspec *paths, struct err *err);

/* Fetch the data of these, hand it over as cow-read wrote it, and then compare. */
bool change_needs_data(const struct change *change);
bool changes_take_data(struct changes *changes, const char *data, size_t len, struct err *err);
bool changes_compare(struct changes *changes, struct folder *folder, struct err *err);

void changes_pair_renames(struct changes *changes, struct folder *folder);

void changes_release(struct changes *changes);
#define auto_changes_release changes_release

static inline bool change_is_pending(const struct change *change)
{
	return !change->agreed && !change->vanished;
}

/* A, D, M or T, as git has them. */
char change_letter(const struct change *change);

struct apply_options {
	bool force; /* write over conflicts */
	bool held; /* write what may run code too */
	bool incomplete; /* and what a crash may have cut short */
	bool dry_run; /* only look for conflicts */
	bool no_merge; /* a file that both sides have changed is a conflict */
	bool restores; /* the files are the host's own, with owners, times and whole modes */
};

bool change_is_held(const struct change *change, const struct apply_options *options);

/*
 * Keeps what is there in the journal, writes the changes that are not held, and marks each as
 * agreed. A conflict among them is ERR_CONFLICT, and nothing is written. So is one that comes about
 * meanwhile, but then the others are written.
 */
bool changes_apply(struct changes *changes, struct folder *folder, struct journal *journal,
		   const struct apply_options *options, struct err *err);

#endif
