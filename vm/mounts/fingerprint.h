/* Tells one version of a host's file from another, by its content where that is affordable. */
#ifndef ESQ_VM_MOUNTS_FINGERPRINT_H
#define ESQ_VM_MOUNTS_FINGERPRINT_H

#include "mux/cow.h"
#include "vm/mounts/host.h"

/* A larger file goes by its inode, so that looking at its start does not cost reading it all. */
#define FINGERPRINT_CONTENT_MAX (64 * MIB)

/* Of a file or a symlink that has this content. */
struct cow_base fingerprint_of_data(uint32_t mode, const char *data, size_t len);

/* Of an open regular file. */
struct cow_base fingerprint_of_file(int fd, const struct host_stat *st);

/* Of whatever st describes, which has that name in dir; a mode of 0 is nothing. */
struct cow_base fingerprint_at(int dir, const char *name, const struct host_stat *st);

struct cow_base fingerprint_of_inode(const struct host_stat *st);

/* Whether that name still holds the version. Any directory is the same as any other. */
bool fingerprint_is_at(const struct cow_base *version, int dir, const char *name,
		       const struct host_stat *st);

#endif
