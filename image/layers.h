/* The qcow2 layers that lie in a directory, under names that sort lowest first. */
#ifndef ESQ_IMAGE_LAYERS_H
#define ESQ_IMAGE_LAYERS_H

#include "util/err.h"
#include "util/strlist.h"

#define LAYERS_PREFIX "layer-"

bool layers_list(const char *dir, struct strlist *paths, struct err *err);

/* Puts a file that is never written again on top, as a hard link or else a copy. */
bool layers_add_frozen(const char *dir, const char *file, struct err *err);

/* Puts an empty layer on top, in a folder that is synced as a whole later. */
bool layers_stage_empty(const char *dir, uint64_t virtual_bytes, struct err *err);
/* Puts an empty layer on top, synced, and returns its path for the caller to free. */
char *layers_add_empty(const char *dir, uint64_t virtual_bytes, struct err *err);

/*
 * How many of the lowest files of a stack to leave alone, so that merging the rest brings it well
 * under the limit. Large files are seldom copied. All of them while the stack is under the limit.
 */
size_t layers_to_keep(const uint64_t *sizes, size_t count, size_t limit);

#endif
