/*
 * A change is in conflict when the host's file is not the version that the change started from
 * (mux/cow.h), and the two sides differ. Where that version is unknown, it is in conflict too.
 */
#ifndef ESQ_VM_REVIEW_CONFLICTS_H
#define ESQ_VM_REVIEW_CONFLICTS_H

#include "vm/mounts/reads.h"
#include "vm/review/changes.h"

/* Marks the changes that are in conflict, and those that may be incomplete. Compare them first. */
void changes_judge(struct changes *changes, struct folder *folder,
		   const struct inventory *inventory, struct reads *reads);

/* Appends the input of cow-settle. What both sides now have is the base of the next change. */
void changes_settle(const struct changes *changes, const struct folder *folder, struct reads *reads,
		    struct buf *agreed);

#endif
