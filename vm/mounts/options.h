/* The mounts that a VM is to start with. All is borrowed. Zero shares nothing. */
#ifndef ESQ_VM_MOUNTS_OPTIONS_H
#define ESQ_VM_MOUNTS_OPTIONS_H

#include "vm/mounts/spec.h"

struct mount_options {
	const struct mount_spec *specs;
	size_t count;
	uint32_t cow_owner; /* the guest's user who owns all in copy-on-write mounts, unless 0 */
	const char *const *hide, *const *guest_only; /* end with NULL, and may be NULL */
};

static inline size_t mount_options_count_cow(const struct mount_options *options)
{
	size_t count = 0;

	for (size_t i = 0; i < options->count; i++)
		count += options->specs[i].copy_on_write;
	return count;
}

#endif
