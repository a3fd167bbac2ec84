/* The part of Linux's FUSE protocol 7.38 that the server speaks. Other hosts have no header for it.
 */
#ifndef ESQ_VM_MOUNTS_ABI_H
#define ESQ_VM_MOUNTS_ABI_H

#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "messages are read as structs");

#define HUB_NODE 1

enum opcode {
	OP_LOOKUP = 1,
	OP_FORGET = 2,
	OP_GETATTR = 3,
	OP_SETATTR = 4,
	OP_READLINK = 5,
	OP_SYMLINK = 6,
	OP_MKNOD = 8,
	OP_MKDIR = 9,
	OP_UNLINK = 10,
	OP_RMDIR = 11,
	OP_RENAME = 12,
	OP_LINK = 13,
	OP_READ = 15,
	OP_WRITE = 16,
	OP_STATFS = 17,
	OP_RELEASE = 18,
	OP_FSYNC = 20,
	OP_SETXATTR = 21,
	OP_GETXATTR = 22,
	OP_LISTXATTR = 23,
	OP_REMOVEXATTR = 24,
	OP_FSYNCDIR = 30,
	OP_GETLK = 31,
	OP_SETLK = 32,
	OP_ACCESS = 34,
	OP_CREATE = 35,
	OP_IOCTL = 39,
	OP_BATCH_FORGET = 42,
	OP_FALLOCATE = 43,
	OP_READDIRPLUS = 44,
	OP_RENAME2 = 45,
	OP_LSEEK = 46,
	OP_COUNT,
};

/* Linux's values, whatever the host is. File types and modes are the same everywhere. */
enum {
	GUEST_O_EXCL = 0200,
	GUEST_O_APPEND = 02000,
	GUEST_RENAME_NOREPLACE = 1,
	GUEST_RENAME_EXCHANGE = 2,
	GUEST_XATTR_CREATE = 1,
	GUEST_XATTR_REPLACE = 2,
	GUEST_SEEK_DATA = 3,
	GUEST_SEEK_HOLE = 4,
	WRITE_FROM_CACHE = 1,
	OPEN_KEEP_CACHE = 2,
	FSYNC_DATA_ONLY = 1,
};

enum {
	SET_MODE = 1 << 0,
	SET_UID = 1 << 1,
	SET_GID = 1 << 2,
	SET_SIZE = 1 << 3,
	SET_ATIME = 1 << 4,
	SET_MTIME = 1 << 5,
	SET_ATIME_NOW = 1 << 7,
	SET_MTIME_NOW = 1 << 8,
};

struct in_header {
	uint32_t len, opcode;
	uint64_t unique, node;
	uint32_t uid, gid, pid, unused;
};

struct out_header {
	uint32_t len;
	int32_t error;
	uint64_t unique;
};

struct forget_one {
	uint64_t node, count;
};

struct setattr_in {
	uint32_t valid, unused1;
	uint64_t handle, size, lock_owner;
	int64_t atime, mtime, ctime;
	uint32_t atime_ns, mtime_ns, ctime_ns, mode, unused2, uid, gid, unused3;
};

struct mknod_in {
	uint32_t mode, device, umask, unused;
};

struct mkdir_in {
	uint32_t mode, umask;
};

struct create_in {
	uint32_t flags, mode, umask, unused;
};

/* OP_RENAME has only the first field. */
struct rename_in {
	uint64_t new_dir;
	uint32_t flags, unused;
};

/* For reads, writes and listings. */
struct io_in {
	uint64_t handle, offset;
	uint32_t size, io_flags;
	uint64_t lock_owner;
	uint32_t open_flags, unused;
};

struct fsync_in {
	uint64_t handle;
	uint32_t flags, unused;
};

/* The size is that of the value, or of the room for the reply. */
struct xattr_in {
	uint32_t size, flags;
};

struct fallocate_in {
	uint64_t handle, offset, length;
	uint32_t mode, unused;
};

struct lseek_in {
	uint64_t handle, offset;
	uint32_t whence, unused;
};

struct ioctl_in {
	uint64_t handle;
	uint32_t flags, command;
	uint64_t argument;
	uint32_t in_size, out_size;
};

struct ioctl_out {
	int32_t result;
	uint32_t unused[3];
};

struct attr {
	uint64_t ino, size, blocks;
	int64_t atime, mtime, ctime;
	uint32_t atime_ns, mtime_ns, ctime_ns, mode, nlink, uid, gid, device, block_size, flags;
};

struct attr_out {
	uint64_t valid_s;
	uint32_t valid_ns, unused;
	struct attr attr;
};

struct entry_out {
	uint64_t node, generation, entry_valid_s, attr_valid_s;
	uint32_t entry_valid_ns, attr_valid_ns;
	struct attr attr;
};

struct open_out {
	uint64_t handle;
	uint32_t flags, unused;
};

struct statfs_out {
	uint64_t blocks, blocks_free, blocks_available, files, files_free;
	uint32_t block_size, name_max, fragment_size, unused[7];
};

/* The name follows, padded to a multiple of 8 bytes. */
struct listed_out {
	struct entry_out entry;
	uint64_t ino, next_offset;
	uint32_t name_len, type;
};

#endif
