/* Merging the upper layers of a disk into one. */
#ifndef ESQ_VM_MERGE_H
#define ESQ_VM_MERGE_H

#include "image/qemu_install.h"
#include "util/fdlist.h"

/*
 * Creates at path a layer that, over the lowest of the layers alone, gives the same disk as all of
 * them. None may change meanwhile. Its header names backing_name. Blocks, and syncs nothing.
 */
bool merge_layers(const struct qemu_install *qemu, const struct fdlist *layers,
		  const char *backing_name, const char *path, bool compress, struct err *err);

#endif
