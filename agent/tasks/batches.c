#include "agent/tasks/batches.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "agent/tasks/ext4_inodes.h"

#define BATCH_SIZE (8 * MIB)
#define MAX_FILE MIB
#define SIZE_OF_REMOVED 1 /* tells its inode from those of the other files, which are empty */
#define SECTORS_PER_BLOCK (EXT4_BLOCK / 512)
#define NS_PER_SECOND 1000000000
#define EPOCH_BITS 2 /* below the nanoseconds of a time */

/* Each batch is listed too, with a size of 0, before its files. */
struct file {
	uint32_t inode, size, mtime, mtime_ns;
};

struct batches {
	struct ext4_inodes *inodes;
	char *folder;
	uint64_t names; /* how many were used in it */
	struct file *files;
	size_t count, capacity;
	char *content; /* of the open batch */
	size_t used, listed_at;
};

struct batches *batches_open(const char *device, const char *root)
{
	AUTO(free) char *folder = xasprintf("%s/.esq-XXXXXX", root);
	AUTO(free) char *content = aligned_alloc(BATCH_SIZE, BATCH_SIZE);
	struct ext4_inodes *inodes = content ? ext4_inodes_open(device) : NULL;

	if (!inodes)
		return NULL;
	if (!mkdtemp(folder)) {
		ext4_inodes_close(inodes);
		return NULL;
	}

	struct batches *self = xmalloc(sizeof(*self));

	*self = (struct batches){ inodes, xstrdup(folder + strlen(root)),
				  .content = take_ptr(&content) };
	return self;
}

const char *batches_folder(const struct batches *self)
{
	return self->folder;
}

/* The kernel knows best how to store an odd time. */
bool batches_suit(const struct unpack_record *file)
{
	return file->size && file->size <= MAX_FILE && file->mtime >= 0 &&
	       file->mtime <= INT32_MAX && file->mtime_ns < NS_PER_SECOND;
}

static char *new_name(struct batches *self)
{
	return xasprintf("%s/%ju", self->folder, (uintmax_t)self->names++);
}

static uint32_t blocks_for(uint64_t size)
{
	return (uint32_t)((size + EXT4_BLOCK - 1) / EXT4_BLOCK);
}

/* What a container's later layer deletes may be a secret, and a trim drops only whole clusters. */
static bool wipe_content(const char *path)
{
	static char zeros[64 * KIB];
	AUTO(close) int fd = open(path, O_WRONLY);

	if (fd < 0)
		return false;
	for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
		for (off_t end = lseek(fd, at, SEEK_HOLE); at < end;) {
			ssize_t len = pwrite(fd, zeros, MIN(sizeof(zeros), (size_t)(end - at)), at);

			if (len <= 0)
				return false;
			at += len;
		}
	}
	return errno == ENXIO && fdatasync(fd) == 0;
}

static void remove_xattrs(const char *path)
{
	static char names[64 * KIB];
	ssize_t len = llistxattr(path, names, sizeof(names));

	for (ssize_t at = 0; at < len; at += (ssize_t)strlen(names + at) + 1)
		lremovexattr(path, names + at);
}

bool batches_end(struct batches *self)
{
	while (self->used) {
		AUTO(free) char *path = new_name(self);
		AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_DIRECT, 0600);
		struct stat st;

		if (fd < 0)
			return false;
		errno = ENOSPC; /* what a short write means */
		if (write(fd, self->content, self->used) != (ssize_t)self->used ||
		    fstat(fd, &st) < 0)
			return false;

		/* A further block holds extents. That try has used up some scraps of free space. */
		if ((size_t)st.st_blocks == self->used / EXT4_BLOCK * SECTORS_PER_BLOCK) {
			self->files[self->listed_at].inode = (uint32_t)st.st_ino;
			self->used = 0;
		} else if (!wipe_content(path)) {
			return false;
		}
	}
	return true;
}

char *batches_make_room(struct batches *self, const struct unpack_record *file)
{
	return self->used + file->size <= BATCH_SIZE || batches_end(self)
		       ? self->content + self->used
		       : NULL;
}

static void list(struct batches *self, struct file file)
{
	if (self->count == self->capacity) {
		self->capacity = 2 * self->capacity + 1024;
		self->files = xreallocarray(self->files, self->capacity, sizeof(file));
	}
	self->files[self->count++] = file;
}

bool batches_add(struct batches *self, const char *path, const struct unpack_record *file)
{
	size_t padded = (size_t)blocks_for(file->size) * EXT4_BLOCK;
	struct stat st;

	if (lstat(path, &st) < 0)
		return false;
	if (!self->used) {
		self->listed_at = self->count;
		list(self, (struct file){ 0 });
	}
	list(self, (struct file){ (uint32_t)st.st_ino, (uint32_t)file->size, (uint32_t)file->mtime,
				  file->mtime_ns });
	memset(self->content + self->used + file->size, 0, padded - file->size);
	self->used += padded;
	return true;
}

bool batches_remove(struct batches *self, const char *path, const struct stat *st)
{
	if (strstr(path, self->folder))
		return true;
	if (!S_ISREG(st->st_mode) || st->st_nlink > 1)
		return remove(path) == 0;
	remove_xattrs(path);
	if (st->st_size)
		return wipe_content(path) && remove(path) == 0;

	AUTO(free) char *aside = new_name(self);

	return rename(path, aside) == 0 && truncate(aside, SIZE_OF_REMOVED) == 0;
}

/* Moves the next blocks of a batch to an empty file. */
static bool give_blocks(struct ext4_inode *batch, struct ext4_inode *inode, uint32_t wanted)
{
	uint32_t given = 0;

	for (size_t i = 0; i < batch->extent_count && given < wanted; i++) {
		struct ext4_extent *left = &batch->extents[i];
		uint16_t count = (uint16_t)MIN(left->count, wanted - given);

		if (!count)
			continue;
		inode->extents[inode->extent_count++] =
			(struct ext4_extent){ given, count, 0, left->start };
		left->start += count;
		left->count -= count;
		given += count;
	}
	inode->sectors += given * SECTORS_PER_BLOCK;
	errno = EUCLEAN;
	return given == wanted;
}

static bool edit_inode(struct batches *self, const struct file *file, struct ext4_inode *batch)
{
	struct ext4_inode *inode = ext4_inodes_edit(self->inodes, file->inode);

	if (!inode || (file->size && inode->extent_count))
		return false;

	bool removed = inode->size == SIZE_OF_REMOVED;

	if (!file->size) {
		*batch = *inode;
		inode->extent_count = 0;
		inode->sectors = 0;
	}
	inode->size = file->size;
	inode->atime = inode->mtime = file->mtime;
	inode->atime_extra = inode->mtime_extra = file->mtime_ns << EPOCH_BITS;
	return give_blocks(batch, inode, blocks_for(file->size)) &&
	       (!removed || ext4_inodes_wipe(self->inodes, inode));
}

bool batches_share_out(struct batches *self)
{
	struct ext4_inode batch = { 0 };
	bool done = true;

	for (size_t i = 0; done && i < self->count; i++)
		done = edit_inode(self, &self->files[i], &batch);
	done &= ext4_inodes_close(self->inodes);
	free(self->files);
	free(self->content);
	free(self->folder);
	free(self);
	return done;
}
