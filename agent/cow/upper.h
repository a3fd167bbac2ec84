/* Changes to the upper directory, behind the overlay's back. Hold the layers' lock for them. */
#ifndef ESQ_AGENT_COW_UPPER_H
#define ESQ_AGENT_COW_UPPER_H

#include "agent/cow/layers.h"

/*
 * The overlay keeps to what it knew of a name that a process uses, so those are left alone. So is
 * each file of which the host has no copy. Zero the rest, and call upper_begin.
 */
struct upper {
	const struct layers *layers;
	const char *key;
	bool needs_no_copies;
	struct strlist copies, in_use;
	struct strlist leaving; /* files */
	struct buf states; /* one for each of those */
	char *opened; /* the directory that last had its way cleared */
};

/* Says that the host has this version of a file. Call before upper_begin. */
void upper_add_copy(struct upper *upper, const char *path, uint64_t stamp);

void upper_begin(struct upper *upper);
void upper_end(struct upper *upper);

/* In the store, from a copy by upper_detach_renamed until the bases_recheck that it calls for. */
#define UPPER_DETACHED "detached"

/* Gives a renamed directory its own copy of all in it, so it no longer needs its old place. */
bool upper_detach_renamed(const struct layers *layers, const char *dir);

/*
 * Lets the host's files show again at the paths, which are in tree order. A directory goes only if
 * nothing in it differs any more.
 */
void upper_reveal(struct upper *upper, const struct strlist *paths);

/* Drops every change at or below the paths, and adds those that must stay to kept. */
void upper_discard(struct upper *upper, const struct strlist *paths, struct strlist *kept);

#endif
