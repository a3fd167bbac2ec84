/*
 * The guest's own changes. Each has an echo among the watcher's events, which must not cost the
 * guest its caches. But the kernel merges equal events, so an echo may stand for a change of the
 * host's as well. It is therefore never just passed over: names and attributes are compared at
 * once, and content when the guest has come to rest.
 */
#ifndef ESQ_VM_MOUNTS_OWN_H
#define ESQ_VM_MOUNTS_OWN_H

#include "vm/mounts/reach.h"

/* Call when a request has added or removed a name. node is the file that it concerned, or NULL. */
void own_name_change(struct dir *dir, const char *text, enum host_change change, struct node *node);

/* Call when a request changes the attributes of a node. */
void own_attribute_change(struct fs *fs, struct node *node);

/* Call when a request raises the event of a write. */
void own_content_change(struct fs *fs, struct node *node);

/* Call after closing a descriptor for writing, which raises the event that ends a mapping. */
void own_writer_closed(struct fs *fs, struct node *node);

/* Records what a file holds after a write. size is from before it. data is NULL if it is unknown.
 */
void own_write(struct node *node, uint64_t size, uint64_t offset, const char *data, size_t len);

/* How own_write sums up what was written, from 0. */
uint64_t own_digest_more(uint64_t digest, const char *data, size_t len);

/* Whether the request being served accounts for the event. */
bool own_is_echo(struct fs *fs, const struct node *dir, enum host_change change, const char *text);

/* Call after each request. */
void own_end_request(struct fs *fs, bool failed);

/* Orders dropped each file that the guest has changed and that may not be as it thinks. */
void own_settle(struct fs *fs);

void own_forget(struct node *node);

#endif
