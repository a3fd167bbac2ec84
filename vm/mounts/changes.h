/*
 * Keeps the guest's caches true to the host. A directory is watched where it can be. The others are
 * polled: swept before each command and now and then, by comparing stamps. The same sweep makes up
 * for lost events, for more of them than the guest can take, and for the time that a VM spent in a
 * checkpoint.
 */
#ifndef ESQ_VM_MOUNTS_CHANGES_H
#define ESQ_VM_MOUNTS_CHANGES_H

#include "vm/mounts/reach.h"

/* Call before reading anything of the directory. fd is its descriptor, or -1 to have it polled. */
void watch_dir(struct fs *fs, struct node *dir, int fd);
void unwatch_dir(struct fs *fs, struct node *dir);

/* Orders dropped all that the guest has cached of the node itself. */
void drop_cached(struct fs *fs, const struct node *node);

/* exec, sendfile and splice go by a file's cached size, even once that has been dropped. */
void notice_growth(struct fs *fs, struct node *node);
void refresh_grown(struct fs *fs);

/* Call with each stat of a file taken before changing it. A difference is the host's doing. */
void notice_stat(struct fs *fs, struct node *node, const struct host_stat *st);

/* Records that a name in an open directory leads to node, which may be NULL. False for a loop. */
bool notice_name(const struct dir *dir, const char *text, struct node *node);

/* Call after the guest's request has added, removed or replaced a name in the directory. */
void own_name_change(struct dir *dir, const char *text);

void sweep_polled(struct fs *fs);

/* The same, but it leaves out hard links, and is put off while the guest is behind. */
void sweep_between_commands(struct fs *fs);

/* Has the relay raise the modify events that have collected. */
void send_events(struct fs *fs);

#endif
