/* What is at a name on the host, known by its content and not by its times. */
#ifndef ESQ_VM_MOUNTS_VERSION_H
#define ESQ_VM_MOUNTS_VERSION_H

#include <sys/stat.h>

#include "vm/mounts/host.h"

struct version {
	uint32_t mode; /* 0 where there is nothing */
	uint8_t digest[32]; /* BLAKE2b of a file's content or a symlink's target */
};

/* A regular file or a symlink. */
static inline bool has_content(uint32_t mode)
{
	return S_ISREG(mode) || S_ISLNK(mode);
}

struct version version_of(uint32_t mode, const char *data, size_t len);

/* Gets each piece of the content in turn. On failure it sets errno. */
typedef bool version_piece_fn(const char *data, size_t len, void *context);

/* Follows no symlink. `piece` may be NULL. On failure errno is set. */
bool version_read(int dir, const char *name, struct version *version, version_piece_fn *piece,
		  void *context);

/* The same for an open regular file. It reads no further than st says: the file may be growing. */
bool version_read_file(int fd, const struct host_stat *st, struct version *version,
		       version_piece_fn *piece, void *context);

/* Permissions count for regular files alone. */
bool version_equals(const struct version *a, const struct version *b);

#endif
