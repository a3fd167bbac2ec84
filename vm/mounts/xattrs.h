/* Changing a host file's extended attributes. The functions return 0 or an errno. */
#ifndef ESQ_VM_MOUNTS_XATTRS_H
#define ESQ_VM_MOUNTS_XATTRS_H

#include "vm/mounts/reach.h"

/* The guest neither sees nor sets these. */
#define XATTR_OWN_PREFIX FILES_XATTR_PREFIX "esq."

struct xattr {
	const char *key;
	const char *value; /* NULL to remove it */
	size_t size;
	unsigned flags; /* Linux's */
};

/* Linux gives user.* attributes to no other type. */
static inline bool xattrs_fit(mode_t mode)
{
	return S_ISREG(mode) || S_ISDIR(mode);
}

/* For a file that has no node yet. It works whatever the mode is. */
int xattr_write(int dir, const char *name, const struct host_stat *st, const struct xattr *xattr);

/* The same as one of the guest's own changes (own.h). Brings the place's stat up to date. */
int xattr_change(struct fs *fs, struct node *node, struct place *place, const struct xattr *xattr);

#endif
