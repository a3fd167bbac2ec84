/* Guest-only directories: each is a directory of the guest's disk, bound into a mount. */
#ifndef ESQ_AGENT_FUSE_GUEST_ONLY_H
#define ESQ_AGENT_FUSE_GUEST_ONLY_H

#include "agent/fuse/caller.h"
#include "util/strlist.h"

/* These carry out the orders of mux/files.h, and `share` is a mount's name. */
void guest_only_remake(const char *id, const char *share);
bool guest_only_bind(const char *share, const char *path, const char *const *targets, uid_t uid,
		     gid_t gid); /* sets errno */
void guest_only_expect(const char *const *name_patterns);

/* Judges by the last name alone, and never waits. */
bool guest_only_may_be(const struct caller_path *path);

/* The kernel refuses to remove or rename a mount point, so these do it for the caller. */
long guest_only_remove(const struct caller_path *path);
long guest_only_rename(const struct caller_path *old, const struct caller_path *new,
		       unsigned flags);

#endif
