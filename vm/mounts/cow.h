/* Whether a VM will have work of its own on its disk, before it starts. */
#ifndef ESQ_VM_MOUNTS_COW_H
#define ESQ_VM_MOUNTS_COW_H

#include "vm/mounts/options.h"

static inline bool mount_options_have_cow(const struct mount_options *options)
{
	for (size_t i = 0; i < options->count; i++)
		if (options->requests[i].mode == MOUNT_COPY_ON_WRITE)
			return true;
	return false;
}

#endif
