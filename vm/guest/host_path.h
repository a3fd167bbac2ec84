/* Following a host path of the user's while a guest may be changing the links in it. */
#ifndef ESQ_VM_GUEST_HOST_PATH_H
#define ESQ_VM_GUEST_HOST_PATH_H

#include "util/err.h"

struct mounts;

/*
 * Like realpath for an absolute path, but its last name may be missing. Refuses one that a link in
 * a writable mount leads to files that the guest cannot write. The caller frees the result.
 */
char *host_path_resolve(struct mounts *mounts, const char *path, struct err *err);
/* Opens such a result as a directory for *at calls, through no link. -1 sets errno. */
int host_path_open_dir(const char *resolved);

#endif
