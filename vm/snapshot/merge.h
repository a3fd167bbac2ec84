/* Merging the upper layers of a disk into one. Both calls block, and sync nothing. */
#ifndef ESQ_VM_SNAPSHOT_MERGE_H
#define ESQ_VM_SNAPSHOT_MERGE_H

#include "image/fetch/qemu_install.h"
#include "util/fdlist.h"

/* None of the layers may change meanwhile. */
struct merge {
	const struct qemu_install *qemu;
	struct fdlist layers; /* borrowed */
	size_t kept; /* at most all but one */
};

/* Fills the empty file out with a layer that, over the kept ones, gives the same disk as all. */
bool merge_into(const struct merge *merge, int out, struct err *err);

/* The same in a new file, whose header names backing_name for other programs. */
bool merge_to_path(const struct merge *merge, const char *path, const char *backing_name,
		   bool compress, struct err *err);

#endif
