/*
 * Fills the small files of a new ext4 disk many at a time. Under emulation, writing one costs the
 * kernel twice as much as making it. So the kernel makes them empty, and writes their contents as
 * one large file, a batch. Once the disk is unmounted, each inode gets its share of those blocks.
 * Names, attributes and the choice of blocks all stay the kernel's work.
 *
 * The caller's root is the disk's, except where noted. Failures set errno.
 */
#ifndef ESQ_AGENT_TASKS_BATCHES_H
#define ESQ_AGENT_TASKS_BATCHES_H

#include <sys/stat.h>

#include "mux/unpack_stream.h"
#include "util/mem.h"

struct batches;

/* Call from outside the disk, which is mounted at root. NULL if it does not suit. */
struct batches *batches_open(const char *device, const char *root);

/* A folder at the top of the disk, for the caller to remove after batches_share_out. */
const char *batches_folder(const struct batches *self);

bool batches_suit(const struct unpack_record *file);

/* Where the content of such a file goes, or NULL. It counts only if batches_add follows. */
char *batches_make_room(struct batches *self, const struct unpack_record *file);

/* The empty file at path is to get that content, and the record's time. */
bool batches_add(struct batches *self, const char *path, const struct unpack_record *file);

/* Takes the place of remove(). It spares that folder, and moves files there that await blocks. */
bool batches_remove(struct batches *self, const char *path, const struct stat *st);

/* Writes the last batch. */
bool batches_end(struct batches *self);

/* Call after that, with the disk unmounted. Frees self. */
bool batches_share_out(struct batches *self);

#endif
