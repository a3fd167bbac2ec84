/* The guest's side of the mailbox (mux/files.h). */
#ifndef ESQ_AGENT_FUSE_MAILBOX_H
#define ESQ_AGENT_FUSE_MAILBOX_H

#include "mux/files.h"
#include "util/buf.h"

/* Appends to offer the message that tells the host where it is, unless its pages might move. */
struct files_mailbox *mailbox_new(struct buf *offer);

/* Than the port, for a request that moves so many bytes. */
bool mailbox_is_quicker(const struct files_mailbox *mailbox, size_t bytes);

/* Returns once the host has answered the request that is in it. */
void mailbox_ask(struct files_mailbox *mailbox, void (*ring_bell)(void));

#endif
