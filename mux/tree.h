/*
 * A file or a directory tree as a stream of records, which is how esq cp carries it either way.
 * Modes, modification times and symlinks are kept. Checkpoints hold old agents: numbers only grow.
 */
#ifndef ESQ_MUX_TREE_H
#define ESQ_MUX_TREE_H

#include "mux/record.h"

#define TREE_DEPTH_MAX 200
#define TREE_DATA_MAX (120 * KIB)

/* The stream is one entry, whose name is ignored. */
enum tree_record {
	TREE_DIRECTORY =
		1, /* NAME, MODE, SECONDS, NANOSECONDS; its entries follow, then TREE_END */
	TREE_FILE = 2, /* the same; TREE_DATA follows, then TREE_END */
	TREE_SYMLINK = 3, /* the same, and BYTES */
	TREE_SPECIAL = 4, /* a device, FIFO or socket, which is left out */
	TREE_DATA = 5, /* BYTES */
	TREE_END = 6,
};

enum tree_tag {
	TREE_TAG_NAME = 1,
	TREE_TAG_MODE = 2,
	TREE_TAG_SECONDS = 3,
	TREE_TAG_NANOSECONDS = 4,
	TREE_TAG_BYTES = 5,
};

/* What a stream has held so far. Files include symlinks. */
struct tree_counts {
	uint64_t files, directories, bytes, skipped;
};

/* Returns false to end the sending. */
typedef bool tree_sink_fn(const void *data, size_t len, void *context);

/* Where a tree is. With a name, the path has been followed already to that name in dir. */
struct tree_top {
	const char *path;
	int dir;
	const char *name;
	const char *missing; /* from tree_missing_parents; dir is then the directory before it */
	bool may_fold; /* a writer's file system may take two names for one, as macOS's does */
};

/* Where in the path its first missing directory starts, if that is not its last name; else NULL. */
const char *tree_missing_parents(const char *path);

/* Zero leaves nothing out. below is the entry's path after the top's, such as /src/main.c. */
struct tree_filter {
	bool (*leaves_out)(const char *below, bool is_directory, const void *context);
	const void *context;
	bool unlocks; /* changes modes to read; only for a tree that nobody else can touch */
};

/* Follows no symlink below the path. Appends to failure, unless the sink gave up. */
bool tree_send(struct tree_top source, struct tree_filter filter, tree_sink_fn *sink, void *context,
	       struct tree_counts *counts, struct buf *failure);

/*
 * Writes a stream that it does not trust to where `cp -R source top` would, and nowhere
 * else. It follows no symlink from there on, and makes no special or set-id file. Files are
 * replaced whole. Only the last name of source matters. Missing directories on the way are made
 * once the stream has begun. NULL after appending to failure.
 */
struct tree_writer *tree_writer_new(const char *source, struct tree_top top, struct buf *failure);
bool tree_writer_feed(struct tree_writer *writer, const void *data, size_t len);

/* Feeds it all that can be read from a descriptor, with one copy less. */
bool tree_writer_feed_from(struct tree_writer *writer, int fd);

/* False if the stream is not complete. */
bool tree_writer_finish(struct tree_writer *writer, struct tree_counts *counts);

/* Removes an unfinished file. */
void tree_writer_free(struct tree_writer *writer);
DEFINE_AUTO(tree_writer_free, struct tree_writer *)

#endif
