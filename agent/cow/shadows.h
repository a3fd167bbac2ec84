/*
 * A change hides the host's file or tree from the guest. The list of these shadows, each with the
 * host's version that it started from, is a file in the mount's store. Hold the layers' lock.
 */
#ifndef ESQ_AGENT_COW_SHADOWS_H
#define ESQ_AGENT_COW_SHADOWS_H

#include "agent/cow/layers.h"

struct shadow {
	struct cow_base base;
	bool wanted; /* for the caller to use */
	char path[];
};

/* Zero is empty. */
struct shadows {
	void *tree;
	size_t count, records; /* the second is of the file, with what is pending */
	struct buf pending;
	struct stat file; /* as it was last read or written */
};

/* Makes them those of the file, unless they are already. */
void shadows_load(struct shadows *shadows, const struct layers *layers);
bool shadows_store(struct shadows *shadows, const struct layers *layers);
void shadows_release(struct shadows *shadows);

/* Whether the last store failed, so that the file may lack the base of an old change. */
bool shadows_are_behind(const struct layers *layers);

struct shadow *shadows_find(const struct shadows *shadows, const char *path);

/* That of the nearest directory above the path, or NULL. */
struct shadow *shadows_find_above(const struct shadows *shadows, const char *path);

struct shadow *shadows_put(struct shadows *shadows, const char *path, const struct cow_base *base);
void shadows_lift(struct shadows *shadows, struct shadow *shadow);

/* All of them. The caller frees the array, which has `count`. */
struct shadow **shadows_list(const struct shadows *shadows);

/* Appends the COW_FORMAT and each COW_SHADOW. */
void shadows_encode(const struct shadows *shadows, struct buf *out);

#endif
