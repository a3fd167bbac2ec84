#include "agent/tasks/ext4_inodes.h"

#include <fcntl.h>
#include <linux/fs.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "util/mem.h"

#define CHUNK_INODES 256
#define EXTENTS_MAGIC 0xf30a

/* No journal, no checksums of inodes, and descriptors of 32 bytes right after the superblock. */
#define COMPATIBLE_FEATURES 0x38 /* ext_attr, resize_inode, dir_index */
#define INCOMPATIBLE_FEATURES 0x242 /* filetype, extent, flex_bg */
/* sparse_super, large_file, huge_file, uninit_bg, dir_nlink, extra_isize */
#define READ_ONLY_FEATURES 0x7b

/* Where things are, in words of 32 bits. */
enum {
	SUPERBLOCK = 256,
	INODE_COUNT = SUPERBLOCK,
	LOG_BLOCK_KIB = SUPERBLOCK + 6,
	INODES_PER_GROUP = SUPERBLOCK + 10,
	INODE_SIZE = SUPERBLOCK + 22,
	COMPATIBLE,
	INCOMPATIBLE,
	READ_ONLY,
	DESCRIPTOR_WORDS = 8,
	TABLE_IN_DESCRIPTOR = 2,
};

_Static_assert(offsetof(struct ext4_inode, sectors) == 0x1c, "i_blocks_lo");
_Static_assert(offsetof(struct ext4_inode, extents_magic) == 0x28, "i_block");
_Static_assert(offsetof(struct ext4_inode, mtime_extra) == 0x88, "i_mtime_extra");
_Static_assert(sizeof(struct ext4_inode) == 256, "the size of an inode");

struct ext4_inodes {
	int disk;
	uint32_t per_group;
	uint32_t *descriptors;
	struct ext4_inode *chunk; /* a piece of a table, which goes past the page cache */
	off_t chunk_at; /* -1 if there is none */
	size_t chunk_len;
};

static bool is_known(const uint32_t *start)
{
	return start[LOG_BLOCK_KIB] == 2 && start[INODE_SIZE] == sizeof(struct ext4_inode) &&
	       start[COMPATIBLE] == COMPATIBLE_FEATURES &&
	       start[INCOMPATIBLE] == INCOMPATIBLE_FEATURES &&
	       start[READ_ONLY] == READ_ONLY_FEATURES;
}

struct ext4_inodes *ext4_inodes_open(const char *device)
{
	AUTO(close) int disk = open(device, O_RDWR | O_DIRECT | O_CLOEXEC);
	AUTO(free) uint32_t *start =
		aligned_alloc(EXT4_BLOCK, CHUNK_INODES * sizeof(struct ext4_inode));

	if (!start || pread(disk, start, EXT4_BLOCK, 0) != EXT4_BLOCK || !is_known(start))
		return NULL;

	uint32_t per_group = start[INODES_PER_GROUP];
	size_t len = sizeof(uint32_t) * DESCRIPTOR_WORDS * (start[INODE_COUNT] / per_group);

	len += -len % EXT4_BLOCK;

	AUTO(free) uint32_t *descriptors = aligned_alloc(EXT4_BLOCK, len);

	if (!descriptors || pread(disk, descriptors, len, EXT4_BLOCK) != (ssize_t)len)
		return NULL;

	struct ext4_inodes *self = xmalloc(sizeof(*self));

	*self = (struct ext4_inodes){ take_fd(&disk), per_group, take_ptr(&descriptors),
				      (struct ext4_inode *)take_ptr(&start), -1 };
	return self;
}

static bool write_chunk(const struct ext4_inodes *self)
{
	return self->chunk_at < 0 || pwrite(self->disk, self->chunk, self->chunk_len,
					    self->chunk_at) == (ssize_t)self->chunk_len;
}

struct ext4_inode *ext4_inodes_edit(struct ext4_inodes *self, uint32_t number)
{
	size_t group = (number - 1) / self->per_group, index = (number - 1) % self->per_group;
	uint64_t table = self->descriptors[group * DESCRIPTOR_WORDS + TABLE_IN_DESCRIPTOR];
	size_t first = index - index % CHUNK_INODES;
	off_t chunk_at = (off_t)(table * EXT4_BLOCK + first * sizeof(struct ext4_inode));

	errno = EUCLEAN; /* unless a call has a better reason */
	if (chunk_at != self->chunk_at) {
		if (!write_chunk(self))
			return NULL;
		self->chunk_at = -1;
		self->chunk_len = MIN(CHUNK_INODES, self->per_group - first) * sizeof(*self->chunk);
		if (pread(self->disk, self->chunk, self->chunk_len, chunk_at) !=
		    (ssize_t)self->chunk_len)
			return NULL;
		self->chunk_at = chunk_at;
	}

	struct ext4_inode *inode = &self->chunk[index - first];

	return S_ISREG(inode->mode) && inode->extents_magic == EXTENTS_MAGIC &&
			       !inode->extents_depth
		       ? inode
		       : NULL;
}

bool ext4_inodes_wipe(struct ext4_inodes *self, const struct ext4_inode *inode)
{
	for (size_t i = 0; i < inode->extent_count; i++) {
		uint64_t range[2] = { (uint64_t)inode->extents[i].start * EXT4_BLOCK,
				      (uint64_t)inode->extents[i].count * EXT4_BLOCK };

		if (ioctl(self->disk, BLKZEROOUT, range) < 0)
			return false;
	}
	return true;
}

bool ext4_inodes_close(struct ext4_inodes *self)
{
	bool written = write_chunk(self);

	close(self->disk);
	free(self->descriptors);
	free(self->chunk);
	free(self);
	return written;
}
