/* Gives each change in the upper directory its shadow, with a base from the host (mux/cow.h). */
#ifndef ESQ_AGENT_COW_BASES_H
#define ESQ_AGENT_COW_BASES_H

#include "agent/cow/shadows.h"

/* Is told of each directory that shows the host's names, before that is listed. */
struct dir_watcher {
	void (*watch)(void *context, const char *dir);
	void *context;
};

/*
 * Looks at every change. One with no shadow gets `unasked` as its base, or the host's answer if
 * that is NULL. The watcher may be NULL.
 */
void bases_update(struct shadows *shadows, const struct layers *layers,
		  const struct cow_base *unasked, const struct dir_watcher *watcher);

/* The same for paths at which a name has come or gone, at a cost in proportion to those. */
void bases_update_at(struct shadows *shadows, const struct layers *layers,
		     const struct strlist *paths, const struct dir_watcher *watcher);

/*
 * A renamed directory shows what the host has in its old place, until it is copied. Call after
 * that: a file there that was not its base then is not what the guest moved, and loses that base.
 */
void bases_recheck(struct shadows *shadows, const struct layers *layers);

#endif
