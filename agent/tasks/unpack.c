#include "agent/tasks/unpack.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include "agent/small_files.h"
#include "agent/tasks/batches.h"
#include "agent/tasks/disk.h"
#include "mux/unpack_stream.h"
#include "util/mem.h"

#define READ_SIZE (256 * KIB)
#define RUN_SIZE (8 * MIB)
#define MIN_DIRECT_WRITE (256 * KIB)
#define DIRECT_ALIGNMENT 4096
#define MAX_OPEN 4096 /* directories at once: more than a path can have */

struct member {
	struct unpack_record record;
	char *path, *link, *xattrs;
	const char *name; /* the end of path, which leads there from the current directory */
};

struct unpacker {
	int window; /* -1 if the tree is on stdin */
	unsigned slot;
	char *input;
	size_t input_at, input_end;
	struct unpack_extent extent; /* what is left of the one in the input */
	char *run; /* content on its way to a file */
	struct batches *batches; /* or NULL */
	char *parent; /* the path of the current directory, or NULL if that is in doubt */
	struct member *directories; /* they get their attributes last */
	size_t directory_count, directory_capacity;
};

static _Noreturn void fail(const char *action, const char *path)
{
	fprintf(stderr, "cannot %s %s: %s\n", action, path, strerror(errno));
	exit(1);
}

static ssize_t read_slot(struct unpacker *self)
{
	off_t at = (off_t)(self->slot++ % UNPACK_SLOTS) * UNPACK_SLOT_SIZE;
	uint32_t len;

	if (fread(&len, sizeof(len), 1, stdin) != 1)
		return 0;
	if (pread(self->window, self->input, UNPACK_SLOT_SIZE, at) != UNPACK_SLOT_SIZE ||
	    write(STDOUT_FILENO, "\n", 1) != 1)
		return -1;
	return len;
}

/* Consumes from one to *len bytes of the input, and says how many. */
static const char *take_some(struct unpacker *self, size_t *len)
{
	if (self->input_at == self->input_end) {
		ssize_t got = self->window < 0 ? read(STDIN_FILENO, self->input, READ_SIZE)
					       : read_slot(self);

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

/* Members come a folder at a time, and looking up whole paths is slow. */
static bool enter_parent(struct unpacker *self, const struct member *member)
{
	size_t len = (size_t)(member->name - member->path);

	if (self->parent && strncmp(self->parent, member->path, len) == 0 && !self->parent[len])
		return true;
	free(take_ptr(&self->parent));

	AUTO(free) char *parent = xstrndup(member->path, len);

	if (chdir(len ? parent : "/") < 0)
		return false;
	self->parent = take_ptr(&parent);
	return true;
}

static int create(struct unpacker *self, const struct member *member)
{
	const struct unpack_record *record = &member->record;
	mode_t mode = record->permissions & 0777;
	dev_t device = makedev(record->major, record->minor);

	if (!enter_parent(self, member))
		return -1;
	switch (record->type) {
	case UNPACK_FILE:
		return mknod(member->name, S_IFREG | mode, 0);
	case UNPACK_DIRECTORY:
		return mkdir(member->name, mode);
	case UNPACK_SYMLINK:
		return symlink(member->link, member->name);
	case UNPACK_HARD_LINK:
		return link(member->link, member->name);
	case UNPACK_CHAR_DEVICE:
		return mknod(member->name, S_IFCHR | mode, device);
	case UNPACK_BLOCK_DEVICE:
		return mknod(member->name, S_IFBLK | mode, device);
	default:
		return mkfifo(member->name, mode);
	}
}

static bool is_directory(const char *path)
{
	struct stat st;

	return lstat(path, &st) == 0 && S_ISDIR(st.st_mode);
}

/* For nftw, which passes on nothing of its caller's. */
static struct batches *removing_from;

static int remove_entry(const char *path, const struct stat *st)
{
	return removing_from ? !batches_remove(removing_from, path, st) : remove(path);
}

static int remove_below_top(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	(void)kind;
	return walk->level ? remove_entry(path, st) : 0;
}

static void clear_path(struct unpacker *self, const char *path, bool keep_top)
{
	struct stat st;

	free(take_ptr(&self->parent));
	removing_from = self->batches;
	if (lstat(path, &st) < 0) {
		if (!keep_top && errno != ENOENT && errno != ENOTDIR)
			fail("remove", path);
	} else if ((S_ISDIR(st.st_mode) &&
		    nftw(path, remove_below_top, MAX_OPEN, FTW_DEPTH | FTW_PHYS)) ||
		   (!keep_top && remove_entry(path, &st))) {
		fail("remove", path);
	}
}

/* An archive need not list a member's parents, and a later member replaces an earlier one. */
static void create_anyhow(struct unpacker *self, const struct member *member)
{
	int result = create(self, member);

	if (result < 0 && errno == ENOENT) {
		make_parents(member->path);
		result = create(self, member);
	}
	if (result < 0 && errno == EEXIST) {
		if (member->record.type == UNPACK_DIRECTORY && is_directory(member->name))
			return;
		clear_path(self, member->path, false);
		result = create(self, member);
	}
	if (result < 0)
		fail(member->record.type == UNPACK_HARD_LINK ? "make the hard link" : "create",
		     member->path);
}

/* Takes a file's content from that offset up to a hole, its end or room. Says how much. */
static size_t take_run(struct unpacker *self, uint64_t offset, char *into, size_t room)
{
	struct unpack_extent *extent = &self->extent;
	size_t done = 0;

	while (done < room && extent->len && extent->offset == offset + done) {
		size_t len = MIN(extent->len, room - done);

		take(self, into + done, len);
		done += len;
		extent->offset += len;
		extent->len -= len;
		if (!extent->len)
			take(self, extent, sizeof(*extent));
	}
	return done;
}

static bool write_at(int fd, const char *data, size_t len, uint64_t offset)
{
	errno = ENOSPC; /* what a short write means */
	return !len || pwrite(fd, data, len, (off_t)offset) == (ssize_t)len;
}

/* Nobody is about to read a new disk's files, so long runs can go past the page cache. */
static bool write_run(const struct unpacker *self, int fd, size_t len, uint64_t offset)
{
	size_t direct = self->batches && len >= MIN_DIRECT_WRITE && offset % DIRECT_ALIGNMENT == 0
				? len - len % DIRECT_ALIGNMENT
				: 0;

	if (direct && (fcntl(fd, F_SETFL, O_DIRECT) < 0 ||
		       !write_at(fd, self->run, direct, offset) || fcntl(fd, F_SETFL, 0) < 0))
		return false;
	return write_at(fd, self->run + direct, len - direct, offset + direct);
}

/* Writes the start of a file, which was taken already, and then the rest. */
static bool write_content(struct unpacker *self, const struct member *member, const char *start,
			  uint64_t end)
{
	AUTO(close) int fd = open(member->name, O_WRONLY);

	if (fd < 0 || !write_at(fd, start, end, 0))
		return false;
	while (self->extent.len) {
		uint64_t offset = self->extent.offset;
		size_t len = take_run(self, offset, self->run, RUN_SIZE);

		if (!write_run(self, fd, len, offset))
			return false;
		end = offset + len;
	}
	return end == member->record.size || ftruncate(fd, (off_t)member->record.size) == 0;
}

/* Returns whether the file is in a batch, which also gives it its time. */
static bool fill_file(struct unpacker *self, const struct member *member)
{
	const struct unpack_record *record = &member->record;
	char *room = NULL;

	take(self, &self->extent, sizeof(self->extent));
	if (self->batches && batches_suit(record) &&
	    !(room = batches_make_room(self->batches, record)))
		fail("write", member->path);

	size_t len = room ? take_run(self, 0, room, record->size) : 0;
	bool batched = room && len == record->size && !self->extent.len;

	if (batched ? !batches_add(self->batches, member->name, record)
		    : !write_content(self, member, room, len))
		fail("write", member->path);
	return batched;
}

static void set_xattrs(const struct member *member)
{
	struct unpack_xattr xattr;

	for (size_t at = 0; at < member->record.xattrs_len;) {
		memcpy(&xattr, member->xattrs + at, sizeof(xattr));

		const char *name = member->xattrs + at + sizeof(xattr);
		const char *value = name + xattr.name_len + 1;

		/* Linux has no place for another system's names, nor for user.* on a symlink. */
		if (lsetxattr(member->name, name, value, xattr.value_len, 0) < 0 &&
		    errno != EOPNOTSUPP && errno != EPERM)
			fail("set an extended attribute of", member->path);
		at += sizeof(xattr) + xattr.name_len + 1 + xattr.value_len;
	}
}

/*
 * In this order, since a change of owner clears set-id bits and capabilities. was is a directory's
 * state, or NULL for a member that was just made.
 */
static void set_attributes(const struct member *member, const struct stat *was)
{
	const struct unpack_record *record = &member->record;
	uid_t uid = was ? was->st_uid : 0;
	gid_t gid = was ? was->st_gid : 0;
	mode_t mode = was ? was->st_mode & 07777 : record->permissions & 0777;

	if ((record->uid != uid || record->gid != gid) &&
	    lchown(member->name, record->uid, record->gid) < 0)
		fail("set the owner of", member->path);
	if (record->permissions != mode && record->type != UNPACK_SYMLINK &&
	    chmod(member->name, record->permissions) < 0)
		fail("set the mode of", member->path);
	set_xattrs(member);
}

static void set_time(const struct member *member)
{
	const struct timespec when = { member->record.mtime, member->record.mtime_ns };
	const struct timespec times[2] = { when, when };

	if (utimensat(AT_FDCWD, member->name, times, AT_SYMLINK_NOFOLLOW) < 0)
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
		clear_path(self, member.path, member.record.type == UNPACK_EMPTY);
		member_release(&member);
		return true;
	}

	const char *slash = strrchr(member.path, '/');

	member.name = slash && slash[1] ? slash + 1 : member.path;
	create_anyhow(self, &member);
	if (member.record.type == UNPACK_DIRECTORY) {
		defer_directory(self, &member);
		return true;
	}

	bool batched = member.record.type == UNPACK_FILE && fill_file(self, &member);

	if (member.record.type != UNPACK_HARD_LINK) {
		set_attributes(&member, NULL);
		if (!batched)
			set_time(&member);
	}
	member_release(&member);
	return true;
}

static void finish_directories(struct unpacker *self)
{
	for (size_t i = 0; i < self->directory_count; i++) {
		struct member *member = &self->directories[i];
		struct stat st;

		if (enter_parent(self, member) && lstat(member->name, &st) == 0 &&
		    S_ISDIR(st.st_mode)) {
			set_attributes(member, &st);
			set_time(member);
		}
		member_release(member);
	}
	free(self->directories);
}

/* So that the tree's own absolute symlinks lead into it. */
static void enter(const char *root)
{
	if (chroot(root) < 0 || chdir("/") < 0)
		fail("enter", "the new file system");
}

static void unpack(struct unpacker *self, const char *root, char *dir)
{
	/* Huge pages make for few requests to a disk. */
	AUTO(free) char *buffers = aligned_alloc(2 * MIB, UNPACK_SLOT_SIZE + RUN_SIZE);

	if (!buffers)
		fail("read", "the file tree");
	self->input = buffers;
	self->run = buffers + UNPACK_SLOT_SIZE;
	enter(root);
	umask(0);
	while (unpack_next(self))
		;
	if (dir) {
		make_parents(dir);
		mkdir(dir, 0755);
	}
	finish_directories(self);
	free(take_ptr(&self->parent));
}

void unpack_from_stdin(const char *root, char *dir)
{
	unpack(&(struct unpacker){ .window = -1 }, root, dir);
}

static void finish_batches(struct unpacker *self, const char *disk, const char *root, int outside)
{
	AUTO(free) char *folder = xstrdup(batches_folder(self->batches));
	struct stat top;

	if (!batches_end(self->batches) || stat("/", &top) < 0 || fchdir(outside) < 0 ||
	    chroot(".") < 0 || umount(root) < 0 || !batches_share_out(take_ptr(&self->batches)) ||
	    mount(disk, root, "ext4", MS_NOATIME, "noinit_itable") < 0)
		fail("write", "the small files");
	enter(root);
	clear_path(self, folder, false);
	disk_trim_all();
	if (utimensat(AT_FDCWD, "/", (struct timespec[]){ top.st_atim, top.st_mtim }, 0) < 0)
		fail("set the time of", "/");
}

int unpack_task(int argc, char **argv)
{
	if (argc < 4)
		return 1;

	const char *disk = argv[2], *root = argv[3];
	AUTO(close) int outside = open("/", O_PATH | O_CLOEXEC);
	AUTO(close) int window = open(argv[1], O_RDONLY | O_DIRECT | O_CLOEXEC);

	if (window < 0)
		fail("open", argv[1]);

	struct unpacker self = { .window = window, .batches = batches_open(disk, root) };

	unpack(&self, root, argv[4]);
	if (self.batches)
		finish_batches(&self, disk, root, outside);
	return 0;
}
