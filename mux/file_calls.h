/*
 * The records of the agent's `files` task, which answers each request on its stdin with one reply
 * on its stdout, in order. Checkpoints hold old agents: numbers are only added.
 */
#ifndef ESQ_MUX_FILE_CALLS_H
#define ESQ_MUX_FILE_CALLS_H

#include "util/mem.h"

#define FILES_TASK "files"

#define FILE_MAX_BYTES (8 * MIB)
#define FILE_MAX_PATH (4 * KIB)
#define FILE_MAX_ENTRIES 10000
#define FILE_MAX_DIRECTORIES 4096
#define FILE_MAX_DEPTH 64
#define FILE_MAX_COPY_BYTES (64 * MIB)
#define FILE_MAX_WALK_BYTES (3 * MIB)
#define FILE_MAX_RECORD (FILE_MAX_BYTES + 16 * KIB)

/* The type of a request. Each has PATH and FLAGS; after the arrow is what its reply has. */
enum file_op {
	FILE_READ = 1, /* -> DATA */
	FILE_WRITE = 2, /* DATA */
	FILE_STAT = 3, /* -> KIND, SIZE, MODIFIED_MS */
	FILE_RESOLVE = 4, /* -> DATA, a path */
	FILE_LIST = 5, /* -> ENTRY for each name */
	FILE_MAKE_DIRECTORY = 6,
	FILE_REMOVE = 7,
	FILE_COPY = 8, /* DESTINATION */
	FILE_WALK = 9, /* the three MAX tags -> ENTRY for each path, PROBLEM, TRUNCATED */
};

/* A reply with FILE_TAG_ERRNO is a failure, and has FILE_TAG_MESSAGE too. */
#define FILE_REPLY 128

enum file_tag {
	FILE_TAG_PATH = 1,
	FILE_TAG_FLAGS = 2,
	FILE_TAG_DATA = 3,
	FILE_TAG_DESTINATION = 4,
	FILE_TAG_MAX_DEPTH = 5,
	FILE_TAG_MAX_DIRECTORIES = 6,
	FILE_TAG_MAX_ENTRIES = 7,
	FILE_TAG_ERRNO = 8,
	FILE_TAG_MESSAGE = 9,
	FILE_TAG_KIND = 10,
	FILE_TAG_SIZE = 11,
	FILE_TAG_MODIFIED_MS = 12,
	FILE_TAG_ENTRY = 13, /* a byte of enum file_kind, then the name or path */
	FILE_TAG_PROBLEM = 14, /* a path, a NUL and a message */
	FILE_TAG_TRUNCATED = 15,
};

enum file_flag {
	FILE_NO_SYMLINKS = 1, /* refuse one in any ancestor, and do not follow the last name */
	FILE_RECURSIVE = 2,
	FILE_FORCE = 4, /* what is missing counts as removed */
	FILE_ENTER_SYMLINKS = 8,
	FILE_PRUNE_HIDDEN = 16,
};

enum file_kind {
	FILE_KIND_OTHER = 1,
	FILE_KIND_REGULAR = 2,
	FILE_KIND_DIRECTORY = 3,
	FILE_KIND_SYMLINK = 4,
};

#endif
