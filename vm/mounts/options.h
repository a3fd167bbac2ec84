/* What a user can ask of mounts. Strings are borrowed. Zero shares nothing. */
#ifndef ESQ_VM_MOUNTS_OPTIONS_H
#define ESQ_VM_MOUNTS_OPTIONS_H

#include "util/mem.h"

#define MOUNTS_MAX 64
#define MOUNT_PATTERNS_MAX 128

struct mount_request {
	const char *text; /* [NAME=]PATH[:GUEST] */
	bool read_only;
};

struct mount_options {
	struct mount_request requests[MOUNTS_MAX];
	size_t count;
	bool preserve_paths;
	const char *hide[MOUNT_PATTERNS_MAX + 1]; /* both end with NULL */
	const char *guest_only[MOUNT_PATTERNS_MAX + 1];
};

#endif
