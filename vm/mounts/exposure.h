/* What mounts let a guest do to one of the host's files. The guest is not asked. */
#ifndef ESQ_VM_MOUNTS_EXPOSURE_H
#define ESQ_VM_MOUNTS_EXPOSURE_H

#include "vm/mounts/grants.h"

enum exposure {
	EXPOSED_NOT,
	EXPOSED_TO_READ,
	EXPOSED_TO_WRITE, /* also if the path has a link that the guest can point elsewhere */
};

/* For an absolute path. If there is no such file, for the one that would be made there. */
enum exposure exposure_of(const struct mount_grants *grants, const char *path);

/* Whether the mount shows a tidy path that has no link above its last name. */
bool mount_shows(const struct mount_spec *spec, const struct globs *globs, const char *real_path);

/*
 * Another name of the file that a mount shows, for the caller to free, or NULL. It searches the
 * mounts only if the file has hard links.
 */
char *find_shown_hard_link(const struct mount_grants *grants, const char *path);

#endif
