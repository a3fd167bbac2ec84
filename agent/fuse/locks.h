/*
 * File locks in mounts. The host decides who gets one, and never waits. A thread here keeps the
 * programs that do wait, and gives up the locks of those that have closed their file.
 */
#ifndef ESQ_AGENT_FUSE_LOCKS_H
#define ESQ_AGENT_FUSE_LOCKS_H

#include <linux/fuse.h>

#include "mux/files.h"

/* send_up passes one message to the host. */
void locks_init(int device, void (*send_up)(const void *message, size_t len));

/* These three never wait. The first returns false for a request that is not about a lock. */
bool locks_take_request(const struct fuse_in_header *request);
void locks_take_reply(const struct fuse_out_header *header, const char *message);

/* Call when the cache lane has carried out the order with this token. */
void locks_note_dropped(uint64_t token);

bool locks_any_held(void);

/* Returns once the host has let go of the locks whose files have been closed so far. */
void locks_release_closed(void);

#endif
