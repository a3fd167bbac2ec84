/*
 * Turns the sources of a build's step into a stream for the unpack task (mux/unpack_stream.h).
 * Each source is an item, numbered from 0. A directory becomes /N/PACKED_TREE, and a file goes
 * into /N/PACKED_FILE under its own name. All belongs to root, unless refine says otherwise.
 */
#ifndef ESQ_MUX_PACK_PACK_H
#define ESQ_MUX_PACK_PACK_H

#include <sys/stat.h>

#include "mux/pack/source.h"
#include "mux/unpack_stream.h"

#define PACKED_TREE "tree"
#define PACKED_FILE "file"

/* Where a guest keeps a build's own files: on its disk, and for secrets in memory. */
#define BUILD_DIR "/.esq-build"
#define BUILD_INPUTS BUILD_DIR "/inputs"
#define BUILD_SECRETS "/dev/.esq-secrets"

struct pack_member {
	struct unpack_record record; /* of the type UNPACK_END to leave it out */
	const char *path;
	struct buf link, xattrs;
};

/* The last two functions may be NULL. */
struct packer {
	const struct source_root *root;
	const struct strlist *excluded; /* patterns that start at each source */
	bool (*write)(const void *data, size_t len, void *context); /* false ends the packing */
	void (*witness)(const void *data, size_t len, void *context); /* sees all but the times */
	void (*refine)(struct pack_member *member, const char *real, const struct stat *st);
	void *context;
	unsigned count; /* of the items so far */
	struct buf *failure; /* gets the reason, unless write gave up */
};

/* A path from source_find. */
bool pack_path(struct packer *packer, const char *path);

/* What the pattern after the /./ in source selects, with the directories from there down. */
bool pack_with_parents(struct packer *packer, const char *source);

/* A file with the record's permissions and owner. */
bool pack_bytes(struct packer *packer, const char *name, struct unpack_record record,
		const void *data, size_t len);

bool pack_end(struct packer *packer);

#endif
