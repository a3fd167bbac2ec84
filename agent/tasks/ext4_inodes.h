/* Edits the inodes of regular files on an ext4 disk that is not mounted. Failures set errno. */
#ifndef ESQ_AGENT_TASKS_EXT4_INODES_H
#define ESQ_AGENT_TASKS_EXT4_INODES_H

#include <stdbool.h>
#include <stdint.h>

#define EXT4_BLOCK 4096
#define EXT4_INODE_EXTENTS 4

struct ext4_extent {
	uint32_t first_in_file;
	uint16_t count, start_high;
	uint32_t start;
};

/* As it is on the disk, for a little-endian CPU. Only what is edited has a name. */
struct ext4_inode {
	uint16_t mode, other_0;
	uint32_t size, atime, other_1, mtime, other_2[2], sectors, other_3[2];
	uint16_t extents_magic, extent_count, other_4, extents_depth;
	uint32_t other_5;
	struct ext4_extent extents[EXT4_INODE_EXTENTS];
	uint32_t other_6[9], mtime_extra, atime_extra, other_7[28];
};

struct ext4_inodes;

/* NULL unless the disk has just the features that an import gives it. It may still be mounted. */
struct ext4_inodes *ext4_inodes_open(const char *device);

/*
 * The inode, to be changed in place until the next call. NULL unless it is a regular file's that
 * holds all of its extents itself.
 */
struct ext4_inode *ext4_inodes_edit(struct ext4_inodes *self, uint32_t number);

/* Overwrites the blocks of such a file with zeros. */
bool ext4_inodes_wipe(struct ext4_inodes *self, const struct ext4_inode *inode);

/* Writes the last changes, and frees self. */
bool ext4_inodes_close(struct ext4_inodes *self);

#endif
