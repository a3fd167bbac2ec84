/*
 * The files that a build may take from one root: its context on the host, or a stage in a guest.
 * Symlinks lead nowhere outside the root, even if it changes meanwhile. Paths are as in patterns.h.
 */
#ifndef ESQ_MUX_PACK_SOURCE_H
#define ESQ_MUX_PACK_SOURCE_H

#include "util/buf.h"
#include "util/strlist.h"

struct source_root {
	int dir;
	size_t max_names; /* that the search for one pattern may pass */
	struct strlist ignored; /* patterns */
};

void source_root_release(struct source_root *root);
#define auto_source_root_release source_root_release

/* The path with no symlink in it, for the caller to free. NULL if it is missing or ignored. */
char *source_resolve(const struct source_root *root, const char *path);

/* Opens the directory that holds a resolved path, and points at its name there. -1 with errno. */
int source_open_parent(const struct source_root *root, const char *real, const char **name);

/* The sorted names in a directory, which stays open. False with errno. */
bool source_list(int dir, struct strlist *names);

/* Adds the paths that a pattern names. With wildcards there may be none. Appends to failure. */
bool source_find(const struct source_root *root, const char *pattern, struct strlist *paths,
		 struct buf *failure);

#endif
