/* Resolves the conflicts in which the two sides have edited different lines of a text file. */
#ifndef ESQ_VM_REVIEW_MERGE_H
#define ESQ_VM_REVIEW_MERGE_H

#include "vm/mounts/reads.h"
#include "vm/review/changes.h"

/* Each takes up to three runs of git, and the guest decides how many there are. */
#define MERGE_TRIES_MAX 1000

/* Judge them first. Each change that merges gets the result as its data. Writes no file. */
void changes_merge(struct changes *changes, struct folder *folder,
		   const struct inventory *inventory, struct reads *reads);

#endif
