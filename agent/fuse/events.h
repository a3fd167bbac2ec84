/*
 * Tells the guest's watchers of the host's changes. The kernel raises an event only for a call that
 * succeeds, so the relay makes that call on the hub, and answers its requests without the host.
 */
#ifndef ESQ_AGENT_FUSE_EVENTS_H
#define ESQ_AGENT_FUSE_EVENTS_H

#include <linux/fuse.h>

#include "mux/files.h"

/* One thread calls these: the first for each order, and the second when it has no more for now. */
void events_raise(const struct files_order *order, const char *path);
void events_rest(void);

/* False unless the request comes from one of those calls. Never waits. */
bool events_take_request(const struct fuse_in_header *request);

#endif
