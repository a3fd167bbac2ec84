/* The guest's side of host mounts: carries FUSE between the kernel and the host (mux/files.h). */
#ifndef ESQ_AGENT_FUSE_RELAY_H
#define ESQ_AGENT_FUSE_RELAY_H

#include <stdbool.h>

/* Starts threads in this process, so that no signal from a guest program can end the mounts. */
void relay_start(void);

/* While so, requests are answered here: one that waited for the host would wait for ever. */
void relay_set_unserved(bool value);

/*
 * A descriptor that becomes readable once the host has what was written through the mappings that
 * have ended so far, and has let go of the locks on closed files. -1 if there is nothing to wait
 * for. The caller closes it.
 */
int relay_watch_writes(void);

#endif
