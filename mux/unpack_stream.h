/*
 * The input of the agent's unpack task: a file tree with nothing left to parse. Both ends are one
 * build on little-endian CPUs, so the structures cross as they are. It is never stored.
 *
 * Each record is followed by its path, its link target and its extended attributes. A file's
 * content comes next, as extents, each followed by its bytes; an empty extent is the last.
 *
 * An import sends all this through a window, a small disk that the host writes and the guest reads,
 * since QEMU copies a disk's bytes without the guest's CPU. The host fills the window's slots in
 * turn, and sends each one's length on stdin as a uint32_t. The task prints a newline once it has
 * read a slot, which is then free again.
 */
#ifndef ESQ_MUX_UNPACK_STREAM_H
#define ESQ_MUX_UNPACK_STREAM_H

#include <stdint.h>

#define UNPACK_MAX_PATH 4095
#define UNPACK_MAX_XATTRS (1U << 20)
#define UNPACK_SLOT_SIZE (8U << 20)
#define UNPACK_SLOTS 4

enum unpack_type {
	UNPACK_END,
	UNPACK_FILE,
	UNPACK_DIRECTORY,
	UNPACK_SYMLINK,
	UNPACK_HARD_LINK,
	UNPACK_CHAR_DEVICE,
	UNPACK_BLOCK_DEVICE,
	UNPACK_FIFO,
	UNPACK_REMOVE, /* the path and all below it, if it exists */
	UNPACK_EMPTY, /* only what is below it */
};

struct unpack_record {
	uint64_t size;
	int64_t mtime;
	uint32_t mtime_ns;
	uint32_t type;
	uint32_t permissions;
	uint32_t uid, gid;
	uint32_t major, minor;
	uint32_t path_len, link_len, xattrs_len;
};

/* Followed by the name, a NUL and the value. */
struct unpack_xattr {
	uint32_t name_len, value_len;
};

struct unpack_extent {
	uint64_t offset, len;
};

#endif
