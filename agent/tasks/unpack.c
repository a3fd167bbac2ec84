#include "agent/tasks/unpack.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "agent/small_files.h"
#include "mux/unpack_stream.h"
#include "util/mem.h"

#define READ_SIZE (256 * KIB)
#define MAX_OPEN 4096 /* directories at once: more than a path can have */

struct member {
	struct unpack_record record;
	char *path, *link, *xattrs;
};

struct unpacker {
	char *input;
	size_t input_at, input_end;
	struct member *directories; /* they get their attributes last */
	size_t directory_count, directory_capacity;
};

static _Noreturn void fail(const char *action, const char *path)
{
	fprintf(stderr, "cannot %s %s: %s\n", action, path, strerror(errno));
	exit(1);
}

/* Consumes from one to *len bytes of the input, and says how many. */
static const char *take_some(struct unpacker *self, size_t *len)
{
	if (self->input_at == self->input_end) {
		ssize_t got = read(STDIN_FILENO, self->input, READ_SIZE);

		if (got == 0)
			errno = EPIPE;
		if (got <= 0)
			fail("read", "the file tree");
		self->input_at = 0;
		self->input_end = (size_t)got;
	}
	*len = MIN(*len, self->input_end - self->input_at);
	self->input_at += *len;
	return self->input + self->input_at - *len;
}

static void take(struct unpacker *self, void *into, size_t len)
{
	for (size_t done = 0, part; done < len; done += part) {
		part = len - done;

		const char *data = take_some(self, &part);

		memcpy((char *)into + done, data, part);
	}
}

static char *take_text(struct unpacker *self, size_t len)
{
	if (!len)
		return NULL;

	char *text = xmalloc(len + 1);

	take(self, text, len);
	text[len] = '\0';
	return text;
}

static void member_release(struct member *member)
{
	free(member->path);
	free(member->link);
	free(member->xattrs);
}

/* Returns a file's descriptor, 0 for anything else, or -1. */
static int create(const struct member *member)
{
	const struct unpack_record *record = &member->record;
	mode_t mode = record->permissions & 0777;
	dev_t device = makedev(record->major, record->minor);

	switch (record->type) {
	case UNPACK_FILE:
		return open(member->path, O_WRONLY | O_CREAT | O_EXCL, mode);
	case UNPACK_DIRECTORY:
		return mkdir(member->path, mode);
	case UNPACK_SYMLINK:
		return symlink(member->link, member->path);
	case UNPACK_HARD_LINK:
		return link(member->link, member->path);
	case UNPACK_CHAR_DEVICE:
		return mknod(member->path, S_IFCHR | mode, device);
	case UNPACK_BLOCK_DEVICE:
		return mknod(member->path, S_IFBLK | mode, device);
	default:
		return mkfifo(member->path, mode);
	}
}

static bool is_directory(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

static int remove_below_top(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	(void)st;
	(void)kind;
	return walk->level ? remove(path) : 0;
}

static void clear_path(const char *path, bool keep_top)
{
	if ((is_directory(path) && nftw(path, remove_below_top, MAX_OPEN, FTW_DEPTH | FTW_PHYS)) ||
	    (!keep_top && remove(path) < 0 && errno != ENOENT && errno != ENOTDIR))
		fail("remove", path);
}

/* An archive need not list a member's parents, and a later member replaces an earlier one. */
static int create_anyhow(const struct member *member)
{
	int result = create(member);

	if (result < 0 && errno == ENOENT) {
		make_parents(member->path);
		result = create(member);
	}
	if (result < 0 && errno == EEXIST) {
		if (member->record.type == UNPACK_DIRECTORY && is_directory(member->path))
			return 0;
		clear_path(member->path, false);
		result = create(member);
	}
	if (result < 0)
		fail(member->record.type == UNPACK_HARD_LINK ? "make the hard link" : "create",
		     member->path);
	return result;
}

static void write_content(struct unpacker *self, const struct member *member, int fd)
{
	struct unpack_extent extent;
	uint64_t end = 0;

	while (take(self, &extent, sizeof(extent)), extent.len) {
		for (end = extent.offset; end < extent.offset + extent.len;) {
			size_t len = extent.offset + extent.len - end;
			const char *data = take_some(self, &len);

			errno = ENOSPC; /* what a short write means */
			if (pwrite(fd, data, len, (off_t)end) != (ssize_t)len)
				fail("write", member->path);
			end += len;
		}
	}
	if (end != member->record.size && ftruncate(fd, (off_t)member->record.size) < 0)
		fail("write", member->path);
}

static void set_xattrs(const struct member *member)
{
	struct unpack_xattr xattr;

	for (size_t at = 0; at < member->record.xattrs_len;) {
		memcpy(&xattr, member->xattrs + at, sizeof(xattr));

		const char *name = member->xattrs + at + sizeof(xattr);
		const char *value = name + xattr.name_len + 1;

		/* Linux has no place for another system's names, nor for user.* on a symlink. */
		if (lsetxattr(member->path, name, value, xattr.value_len, 0) < 0 &&
		    errno != EOPNOTSUPP && errno != EPERM)
			fail("set an extended attribute of", member->path);
		at += sizeof(xattr) + xattr.name_len + 1 + xattr.value_len;
	}
}

/* In this order, since a change of owner clears set-id bits and capabilities. */
static void set_attributes(const struct member *member, int fd)
{
	const struct unpack_record *record = &member->record;
	const struct timespec when = { .tv_sec = record->mtime, .tv_nsec = record->mtime_ns };
	const struct timespec times[2] = { when, when };
	bool fresh = record->type != UNPACK_DIRECTORY;

	if ((!fresh || record->uid || record->gid) &&
	    lchown(member->path, record->uid, record->gid) < 0)
		fail("set the owner of", member->path);
	if ((!fresh || record->permissions > 0777) && record->type != UNPACK_SYMLINK &&
	    chmod(member->path, record->permissions) < 0)
		fail("set the mode of", member->path);
	set_xattrs(member);
	if (fd >= 0 ? futimens(fd, times)
		    : utimensat(AT_FDCWD, member->path, times, AT_SYMLINK_NOFOLLOW))
		fail("set the time of", member->path);
}

/* Else new members would change a directory's time, and inherit its group and default ACL. */
static void defer_directory(struct unpacker *self, const struct member *member)
{
	if (self->directory_count == self->directory_capacity) {
		self->directory_capacity = 2 * self->directory_capacity + 64;
		self->directories =
			xreallocarray(self->directories, self->directory_capacity, sizeof(*member));
	}
	self->directories[self->directory_count++] = *member;
}

static bool unpack_next(struct unpacker *self)
{
	struct member member;

	take(self, &member.record, sizeof(member.record));
	if (member.record.type == UNPACK_END)
		return false;
	member.path = take_text(self, member.record.path_len);
	member.link = take_text(self, member.record.link_len);
	member.xattrs = take_text(self, member.record.xattrs_len);
	if (member.record.type == UNPACK_REMOVE || member.record.type == UNPACK_EMPTY) {
		clear_path(member.path, member.record.type == UNPACK_EMPTY);
		member_release(&member);
		return true;
	}

	int fd = create_anyhow(&member);

	if (member.record.type == UNPACK_DIRECTORY) {
		defer_directory(self, &member);
		return true;
	}
	if (member.record.type == UNPACK_FILE) {
		write_content(self, &member, fd);
		set_attributes(&member, fd);
		close(fd);
	} else if (member.record.type != UNPACK_HARD_LINK) {
		set_attributes(&member, -1);
	}
	member_release(&member);
	return true;
}

int unpack_task(int argc, char **argv)
{
	struct unpacker self = { .input = xmalloc(READ_SIZE) };

	/* So that the tree's own absolute symlinks lead into it. */
	if (argc < 2 || chroot(argv[1]) < 0 || chdir("/") < 0)
		fail("enter", "the new file system");
	umask(0);
	while (unpack_next(&self))
		;
	if (argc > 2) {
		make_parents(argv[2]);
		mkdir(argv[2], 0755);
	}
	for (size_t i = 0; i < self.directory_count; i++) {
		if (is_directory(self.directories[i].path))
			set_attributes(&self.directories[i], -1);
		member_release(&self.directories[i]);
	}
	free(self.directories);
	free(self.input);
	return 0;
}
