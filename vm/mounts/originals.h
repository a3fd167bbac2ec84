/*
 * Copies of the host's text files as they were when the guest changed them, for a merge to start
 * from. They are a cache in the sandbox's folder, so no failure is reported. Any thread may call,
 * and a NULL home has none.
 */
#ifndef ESQ_VM_MOUNTS_ORIGINALS_H
#define ESQ_VM_MOUNTS_ORIGINALS_H

#include "mux/cow.h"

#define ORIGINAL_MAX_BYTES MIB

/* So much of the newest is always there, and at most about twice that. */
#define ORIGINALS_KEPT_BYTES (32 * MIB)

void originals_add(const char *home, const char *data, size_t len);

/* The same for the regular file of that name, which is read only if `base` is not stored. */
void originals_add_file(const char *home, int dir, const char *name, const struct cow_base *base);

/* Appends all of them, for originals_find. */
void originals_load(const char *home, struct buf *all);

/* Appends what is stored for that base. A crash may have damaged it, so check its digest. */
void originals_find(const struct buf *all, const struct cow_base *base, struct buf *content);

#endif
