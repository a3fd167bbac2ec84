/* Changes to the upper directory, behind the overlay's back. Follow them with layers_refresh. */
#ifndef ESQ_AGENT_COW_UPPER_H
#define ESQ_AGENT_COW_UPPER_H

#include "agent/cow/layers.h"

/*
 * The overlay keeps to what it knew of a name that a process uses, so those are left alone. Zero
 * the rest, and call upper_begin.
 */
struct upper {
	const struct layers *layers;
	uint64_t newest; /* the host has no copy of a file with a later stamp, so that stays too */
	struct strlist in_use;
	void *restamped; /* a tree of the inodes that have lost a link here */
	char *opened; /* the directory that last had its way cleared */
};

void upper_begin(struct upper *upper);
void upper_end(struct upper *upper);
#define auto_upper_end upper_end

/* Gives a renamed directory its own copy of all in it, so it no longer needs its old place. */
bool upper_detach_renamed(const struct layers *layers, const char *dir);

/* Lets the host's file show again. A directory goes only if nothing in it differs any more. */
bool upper_reveal(struct upper *upper, const char *path);

/* Drops every change at or below the path, and adds those that must stay to kept. */
void upper_discard(struct upper *upper, const char *path, struct strlist *kept);

#endif
