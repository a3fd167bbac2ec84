/* Whether a guest program watches a file system. Finding out takes a look at each process. */
#ifndef ESQ_AGENT_FUSE_WATCHERS_H
#define ESQ_AGENT_FUSE_WATCHERS_H

#include <sys/types.h>

#include "util/mem.h"

/* What one thread knows of one file system. Zero is nothing. */
struct watchers {
	time_t seen_at;
};

/* It errs towards yes: for a moment after one was seen, and if there is too much to look at. */
bool watchers_exist(struct watchers *watchers, dev_t device);

#endif
