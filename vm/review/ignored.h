/* The changes that git ignores, which a list for people folds into one line. */
#ifndef ESQ_VM_REVIEW_IGNORED_H
#define ESQ_VM_REVIEW_IGNORED_H

#include "util/json.h"
#include "vm/review/changes.h"

/*
 * Sets `ignored_len`. Only the host's rules count, so the guest cannot hide a change by adding one.
 * What the paths name stays in view, and so does everything if git cannot tell.
 */
void changes_mark_ignored(struct changes *changes, const struct folder *folder,
			  const struct pathspec *paths);

/* Whether the host has this very path, and it is the topmost that git ignores. It never folds. */
bool ignored_is_hosts_top(const struct change *change);

/* If the change is one to fold, counts it in the result's "ignored". Call in tree order. */
bool ignored_fold(cJSON *result, const struct change *change);

/* That as a phrase which is safe for a terminal, for the caller to free; NULL if there is none. */
char *ignored_summary(const cJSON *result);

#endif
