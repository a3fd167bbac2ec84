/*
 * No call can raise an event in an overlay without changing it. So a program that watches a file
 * there gets the watch on a stand-in in the mirror (mirror.h). The agent watches the overlay
 * itself, and repeats both the guest's changes and the host's in the mirror.
 */
#ifndef ESQ_AGENT_COW_STAND_INS_H
#define ESQ_AGENT_COW_STAND_INS_H

#include "agent/fuse/caller.h"

/* Makes the caller's inotify_add_watch, if it is for a file in a copy-on-write mount. */
long stand_ins_watch(int inotify, const struct caller_path *path, uint32_t mask);

/* For a path in the hub, and the events of a FILES_RAISE_EVENT. */
void stand_ins_raise(const char *path, uint64_t raised);

#endif
