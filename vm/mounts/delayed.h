/* Replies to lookups that are kept back while the relay does something first. */
#ifndef ESQ_VM_MOUNTS_DELAYED_H
#define ESQ_VM_MOUNTS_DELAYED_H

#include "vm/mounts/fs.h"

/* What a reply waits for is one of these, or the node of a directory that is about to be listed. */
#define AWAIT_NOTHING 0
#define AWAIT_MOUNTS UINT64_MAX

/* False if too many are delayed. */
bool delay_reply(struct fs *fs, uint64_t awaited, const struct buf *reply);

/* Sends those that wait for that, and those that have waited too long. */
void release_replies(struct fs *fs, uint64_t awaited);
void release_all_replies(struct fs *fs);

#endif
