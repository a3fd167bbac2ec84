/* What adding a share and loading a saved one have in common. */
#ifndef ESQ_VM_MOUNTS_SHARE_H
#define ESQ_VM_MOUNTS_SHARE_H

#include "vm/mounts/changes.h"
#include "vm/mounts/grants.h"

/*
 * Takes the spec over. The root node has no identity yet, and root_fd is -1, with errno set, if the
 * directory cannot be opened. There must be room for another share.
 */
struct share *share_new(struct fs *fs, struct mount_spec *spec, uint64_t root_id);

/*
 * Fill a new server from a saved state, whose folders are looked for among the granted ones; and
 * order dropped what has changed since. The first tells the guest nothing, so shares can be removed
 * between the two.
 */
bool fs_read_state(struct fs *fs, const void *state, size_t len, const struct mount_grants *granted,
		   struct err *err);
void fs_recheck(struct fs *fs);

#endif
