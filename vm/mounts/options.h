/* What a user can ask of mounts. Strings are borrowed. Zero shares nothing. */
#ifndef ESQ_VM_MOUNTS_OPTIONS_H
#define ESQ_VM_MOUNTS_OPTIONS_H

#include "util/mem.h"

#define MOUNTS_MAX 64
#define MOUNT_PATTERNS_MAX 128

enum mount_mode {
	MOUNT_READ_WRITE,
	MOUNT_READ_ONLY,
	MOUNT_COPY_ON_WRITE,
};

struct mount_request {
	const char *text; /* [NAME=]PATH[:GUEST][:ro|:rw] */
	enum mount_mode mode;
	const char *resolved; /* where PATH led when it was given, or NULL to follow it now */
};

struct mount_options {
	struct mount_request requests[MOUNTS_MAX];
	size_t count;
	bool preserve_paths;
	bool stored; /* by a sandbox that was made with them, perhaps by an earlier esq */
	uint32_t cow_owner; /* the guest's user who owns all in copy-on-write mounts, unless 0 */
	const char *hide[MOUNT_PATTERNS_MAX + 1]; /* both end with NULL */
	const char *guest_only[MOUNT_PATTERNS_MAX + 1];
};

#endif
