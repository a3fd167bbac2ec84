/*
 * Keeps the guest's caches true to the host. A directory is watched where it can be. The others are
 * polled: swept before each command and now and then, by comparing stamps. The same sweep makes up
 * for lost events, for more of them than the guest can take, and for the time that a VM spent in a
 * checkpoint.
 */
#ifndef ESQ_VM_MOUNTS_CHANGES_H
#define ESQ_VM_MOUNTS_CHANGES_H

#include "vm/mounts/reach.h"

#define SWEEP_INTERVAL_MS 1000

/* Call before reading anything of the directory. fd is its descriptor, or -1 to have it polled. */
void watch_dir(struct fs *fs, struct node *dir, int fd);

/* A directory's watch misses a link that is made elsewhere. Brings st up to date. */
void watch_file(const struct dir *dir, const char *name, struct node *file, struct host_stat *st);
void unwatch(struct fs *fs, struct node *node);

void poll_dir(struct fs *fs, struct node *dir);
void stop_polling(struct node *dir);

/* Has the next sweep check every name in the directory. */
void mark_unchecked(struct fs *fs, struct node *dir);
bool needs_full_sweep(const struct node *dir);

/* Orders dropped all that the guest has cached of the node itself. */
void drop_cached(struct fs *fs, struct node *node);
void drop_name(struct fs *fs, struct node *dir, const char *text);

/* exec, sendfile and splice go by a file's cached size, even once that has been dropped. */
void notice_growth(struct fs *fs, struct node *node);
void refresh_grown(struct fs *fs);

/* Call with each stat of a file taken before changing it. A difference is the host's doing. */
void notice_stat(struct fs *fs, struct node *node, const struct host_stat *st);

/* Records that a name in an open directory leads to node, which may be NULL. False for a loop. */
bool notice_name(const struct dir *dir, const char *text, struct node *node);

void sweep_polled(struct fs *fs);

/* The same, but it leaves out hard links. */
void sweep_unwatched(struct fs *fs);

/* The same, but put off while the guest is behind. */
void sweep_between_commands(struct fs *fs);

/* Has the relay raise the events that have collected. */
void send_events(struct fs *fs);

#endif
