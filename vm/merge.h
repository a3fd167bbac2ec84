/* Merging the upper layers of a disk into one. */
#ifndef ESQ_VM_MERGE_H
#define ESQ_VM_MERGE_H

#include "image/qemu_install.h"
#include "util/fdlist.h"

/*
 * Writes to the empty file `out` a layer that, over the first `kept` of the layers (at least one),
 * gives the same disk as all of them. None of them may change meanwhile. Its header names
 * backing_name. Blocks, and syncs the result.
 */
bool merge_layers(const struct qemu_install *qemu, const struct fdlist *layers, size_t kept,
		  const char *backing_name, int out, struct err *err);

#endif
