/*
 * Finds the base of each change in a copy-on-write mount (mux/cow.h): the version that the guest
 * read last, or else the one that the host has when the guest asks, which is right after the
 * change.
 *
 * The guest asks for all its new changes before it acknowledges a FILES_SYNC. So the host's file is
 * still the one that was there at the change, unless it has been ordered dropped since the last of
 * those. Such a path is in doubt.
 */
#ifndef ESQ_VM_MOUNTS_BASES_H
#define ESQ_VM_MOUNTS_BASES_H

#include "vm/mounts/request.h"

/* The most that one answer reads of files that the guest has not; the rest go by their inodes. */
#define BASES_READ_MAX GIB
#define BASES_PER_ANSWER_MAX 500000
#define DOUBTS_MAX 1024

/* bases.c */
handler_fn serve_ioctl;

/* doubts.c: the path of a name from the top of its share, or NULL. The caller frees it. */
char *bases_path_in(const struct node *dir, const char *name);

/* What the guest has read of a file, under any of its names. */
bool reading_find(const struct fs *fs, const struct node *node, struct reading *reading);
bool reading_is_known(const struct fs *fs, const struct node *node);

/* Call right after each order to drop something in a copy-on-write mount. */
void doubts_notice_name(struct fs *fs, const struct node *dir, const char *text);
void doubts_notice_node(struct fs *fs, const struct node *node, enum files_order_type type);

/* Forgets those that the guest has got past, and orders a FILES_SYNC for the others. */
void doubts_settle(struct fs *fs);
void doubts_release(struct bases *bases);

/* For a path at or below top, the one that the guest has changed. */
bool is_in_doubt(struct fs *fs, const struct share *share, const char *top, const char *path);

/* Whether the guest may still have an older version's size or pages, or come by an old path. */
bool reading_is_in_doubt(struct fs *fs, const struct node *node);

/* Adds the paths by which the guest may still reach a file that the host has moved. */
void doubts_add_old_paths(struct fs *fs, const struct node *node, struct strlist *paths);

/* reading.c: call before the guest gets the content. They return 0 or an errno. */
int reading_notice_file(const struct request *request);
int reading_notice_link(const struct request *request);
void reading_notice_seek(const struct request *request);

/* The guest does not ask to read an empty file, nor one that it has cached under another name. */
void reading_notice_attributes(const struct request *request, const struct node *node,
			       const struct host_stat *st);

#endif
