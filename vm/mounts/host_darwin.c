#include "vm/mounts/host.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/xattr.h>

#include "util/clock.h"
#include "vm/mounts/abi.h"

bool host_stat(int dir, const char *name, struct host_stat *st)
{
	int64_t asked_ns = clock_ns(CLOCK_REALTIME);
	struct stat info;

	if ((*name ? fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) : fstat(dir, &info)) < 0)
		return false;

	/* No birth: setting an old mtime moves it here, and APFS reuses no inode number. */
	*st = (struct host_stat){
		.device = (uint32_t)info.st_dev,
		.ino = info.st_ino,
		.size = (uint64_t)info.st_size,
		.blocks = (uint64_t)info.st_blocks,
		.atime = info.st_atimespec,
		.mtime = info.st_mtimespec,
		.ctime = info.st_ctimespec,
		.asked_ns = asked_ns,
		.mode = info.st_mode,
		.nlink = info.st_nlink,
		.uid = info.st_uid,
		.gid = info.st_gid,
	};
	return true;
}

int host_open_dir(int dir, const char *name)
{
	return openat(dir, name, O_SEARCH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool host_rename(int old_dir, const char *old_name, int new_dir, const char *new_name,
		 unsigned flags)
{
	return renameatx_np(old_dir, old_name, new_dir, new_name,
			    (flags & GUEST_RENAME_NOREPLACE ? RENAME_EXCL : 0) |
				    (flags & GUEST_RENAME_EXCHANGE ? RENAME_SWAP : 0)) == 0;
}

bool host_allocate(int fd, unsigned mode, off_t offset, off_t length)
{
	struct stat info;

	if (mode) {
		errno = ENOTSUP;
		return false;
	}
	return fstat(fd, &info) == 0 &&
	       (info.st_size >= offset + length || ftruncate(fd, offset + length) == 0);
}

bool host_sync(int fd, bool data_only)
{
	(void)data_only;
	return fcntl(fd, F_FULLFSYNC) == 0 || fsync(fd) == 0;
}

bool host_make_special(int dir, const char *name, mode_t mode)
{
	if (S_ISFIFO(mode))
		return mkfifoat(dir, name, mode & ACCESSPERMS) == 0;
	errno = EPERM;
	return false;
}

static int open_for_xattrs(int dir, const char *name)
{
	return *name ? openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)
		     : fcntl(dir, F_DUPFD_CLOEXEC, 0);
}

ssize_t host_get_xattr(int dir, const char *name, const char *key, void *value, size_t size)
{
	AUTO(close) int fd = open_for_xattrs(dir, name);

	return fd < 0 ? -1 : fgetxattr(fd, key, value, size, 0, 0);
}

ssize_t host_list_xattrs(int dir, const char *name, char *keys, size_t size)
{
	AUTO(close) int fd = open_for_xattrs(dir, name);

	return fd < 0 ? -1 : flistxattr(fd, keys, size, 0);
}

bool host_set_xattr(int dir, const char *name, const char *key, const void *value, size_t size,
		    unsigned flags)
{
	AUTO(close) int fd = open_for_xattrs(dir, name);
	int options = (flags & GUEST_XATTR_CREATE ? XATTR_CREATE : 0) |
		      (flags & GUEST_XATTR_REPLACE ? XATTR_REPLACE : 0);

	return fd >= 0 && fsetxattr(fd, key, value, size, 0, options) == 0;
}

bool host_remove_xattr(int dir, const char *name, const char *key)
{
	AUTO(close) int fd = open_for_xattrs(dir, name);

	return fd >= 0 && fremovexattr(fd, key, 0) == 0;
}

int host_errno_for_guest(int error)
{
	static const struct {
		int here, there;
	} differing[] = {
		{ EAGAIN, 11 },     { EDEADLK, 35 }, { ENAMETOOLONG, 36 }, { ENOSYS, 38 },
		{ ENOTEMPTY, 39 },  { ELOOP, 40 },   { EOVERFLOW, 75 },    { EILSEQ, 84 },
		{ EOPNOTSUPP, 95 }, { ENOTSUP, 95 }, { ESTALE, 116 },      { EDQUOT, 122 },
		{ ENOLCK, 37 },     { ENOATTR, 61 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(differing); i++)
		if (differing[i].here == error)
			return differing[i].there;
	return error <= ERANGE ? error : EIO;
}

/* FSEvents reports late and kqueue needs a descriptor a file, so every directory is polled. */
int host_watcher_open(size_t *max_watches)
{
	*max_watches = 0;
	return -1;
}

int host_watch(int watcher, int dir)
{
	(void)watcher;
	(void)dir;
	return -1;
}

int host_watch_file(int watcher, int dir, const char *name)
{
	(void)name;
	return host_watch(watcher, dir);
}

void host_unwatch(int watcher, int watch)
{
	(void)watcher;
	(void)watch;
}

void host_read_changes(int watcher, host_change_fn *changed, void *context)
{
	(void)watcher;
	(void)changed;
	(void)context;
}
