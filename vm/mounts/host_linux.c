#include "vm/mounts/host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "util/clock.h"
#include "util/files.h"

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)
#define SMALLEST_WATCH_LIMIT 8192
#define REPEAT_SLOTS 251

static struct timespec to_timespec(struct statx_timestamp time)
{
	return (struct timespec){ .tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec };
}

bool host_stat(int dir, const char *name, struct host_stat *st)
{
	int64_t asked_ns = clock_ns(CLOCK_REALTIME);
	struct statx sx;

	if (statx(dir, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH | AT_NO_AUTOMOUNT,
		  STATX_BASIC_STATS | STATX_BTIME, &sx) < 0)
		return false;
	*st = (struct host_stat){
		.device = makedev(sx.stx_dev_major, sx.stx_dev_minor),
		.ino = sx.stx_ino,
		.size = sx.stx_size,
		.blocks = sx.stx_blocks,
		.atime = to_timespec(sx.stx_atime),
		.mtime = to_timespec(sx.stx_mtime),
		.ctime = to_timespec(sx.stx_ctime),
		.asked_ns = asked_ns,
		.mode = sx.stx_mode,
		.nlink = sx.stx_nlink,
		.uid = sx.stx_uid,
		.gid = sx.stx_gid,
	};
	if (sx.stx_mask & STATX_BTIME)
		st->birth = (uint64_t)sx.stx_btime.tv_sec * NS_PER_S + sx.stx_btime.tv_nsec;
	return true;
}

int host_open_dir(int dir, const char *name)
{
	return openat(dir, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

bool host_rename(int old_dir, const char *old_name, int new_dir, const char *new_name,
		 unsigned flags)
{
	return renameat2(old_dir, old_name, new_dir, new_name, flags) == 0;
}

bool host_allocate(int fd, unsigned mode, off_t offset, off_t length)
{
	if (mode & ~(unsigned)(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE)) {
		errno = EOPNOTSUPP;
		return false;
	}
	return fallocate(fd, (int)mode, offset, length) == 0;
}

bool host_sync(int fd, bool data_only)
{
	return (data_only ? fdatasync(fd) : fsync(fd)) == 0;
}

bool host_make_special(int dir, const char *name, mode_t mode)
{
	return mknodat(dir, name, mode, 0) == 0;
}

/* For the calls that take no directory. */
static char *path_at(int dir, const char *name)
{
	return xasprintf("/proc/self/fd/%d/%s", dir, name);
}

ssize_t host_get_xattr(int dir, const char *name, const char *key, void *value, size_t size)
{
	AUTO(free) char *path = path_at(dir, name);

	return *name ? lgetxattr(path, key, value, size) : fgetxattr(dir, key, value, size);
}

ssize_t host_list_xattrs(int dir, const char *name, char *keys, size_t size)
{
	AUTO(free) char *path = path_at(dir, name);

	return *name ? llistxattr(path, keys, size) : flistxattr(dir, keys, size);
}

bool host_set_xattr(int dir, const char *name, const char *key, const void *value, size_t size,
		    unsigned flags)
{
	AUTO(free) char *path = path_at(dir, name);

	return (*name ? lsetxattr(path, key, value, size, (int)flags)
		      : fsetxattr(dir, key, value, size, (int)flags)) == 0;
}

bool host_remove_xattr(int dir, const char *name, const char *key)
{
	AUTO(free) char *path = path_at(dir, name);

	return (*name ? lremovexattr(path, key) : fremovexattr(dir, key)) == 0;
}

int host_errno_for_guest(int error)
{
	return error;
}

int host_watcher_open(size_t *max_watches)
{
	AUTO(buf_release) struct buf text = { 0 };
	struct err ignored = { 0 };
	size_t limit = SMALLEST_WATCH_LIMIT;

	if (read_file("/proc/sys/fs/inotify/max_user_watches", KIB, &text, &ignored))
		limit = strtoul(buf_str(&text), NULL, 10);
	*max_watches = limit / 2;
	return inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
}

/* inotify is silent about what another machine, or a FUSE server itself, changes. */
static bool changes_elsewhere(int dir)
{
	/* The headers of Ubuntu 22.04 have no names for these. */
	const uint32_t cifs = 0xff534d42, smb2 = 0xfe534d42, fuse = 0x65735546, ceph = 0x00c36400;
	const uint32_t types[] = {
		NFS_SUPER_MAGIC, V9FS_MAGIC, AFS_FS_MAGIC, cifs, smb2, fuse, ceph,
	};
	struct statfs info;

	if (fstatfs(dir, &info) < 0)
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(types); i++)
		if ((uint32_t)info.f_type == types[i])
			return true;
	return false;
}

int host_watch(int watcher, int dir)
{
	char path[40];

	if (changes_elsewhere(dir))
		return -1;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", dir);
	return inotify_add_watch(watcher, path,
				 NAME_EVENTS | IN_MODIFY | IN_ATTRIB | IN_CLOSE_WRITE |
					 IN_EXCL_UNLINK | IN_ONLYDIR);
}

int host_watch_file(int watcher, int dir, const char *name)
{
	AUTO(free) char *path = path_at(dir, name);

	/* By now the name may lead to a directory, whose watch must keep its events. */
	return inotify_add_watch(watcher, path, IN_ATTRIB | IN_DONT_FOLLOW | IN_MASK_ADD);
}

void host_unwatch(int watcher, int watch)
{
	inotify_rm_watch(watcher, watch);
}

static enum host_change change_of(uint32_t mask)
{
	if (mask & (IN_Q_OVERFLOW | IN_UNMOUNT))
		return CHANGED_UNKNOWN;
	if (mask & IN_IGNORED)
		return CHANGED_WATCH_ENDED;
	if (mask & NAME_EVENTS)
		return mask & (IN_CREATE | IN_MOVED_TO) ? CHANGED_NAME_ADDED : CHANGED_NAME_REMOVED;
	if (mask & IN_MODIFY)
		return CHANGED_CONTENT;
	return mask & IN_ATTRIB ? CHANGED_ATTRIBUTES : CHANGED_MAYBE;
}

/* A file that is moved in is whole, and editors save in that way. */
static unsigned events_of(uint32_t mask)
{
	return (mask & (IN_DELETE | IN_MOVED_FROM) ? FILES_EVENT_REMOVED : 0) |
	       (mask & (IN_CREATE | IN_MOVED_TO) ? FILES_EVENT_CREATED : 0) |
	       (mask & (IN_MODIFY | IN_ATTRIB | IN_MOVED_TO) ? FILES_EVENT_MODIFIED : 0) |
	       (mask & (IN_CLOSE_WRITE | IN_MOVED_TO) ? FILES_EVENT_WRITTEN : 0) |
	       (mask & IN_ISDIR ? FILES_EVENT_DIRECTORY : 0);
}

/* Whether the batch held the same event before, as far as a small table remembers. */
static bool is_repeat(const struct inotify_event **seen, const struct inotify_event *event)
{
	size_t hash = (size_t)event->wd + change_of(event->mask);

	for (size_t i = 0; i < event->len && event->name[i]; i++)
		hash = hash * 31 + (unsigned char)event->name[i];

	const struct inotify_event *last = seen[hash % REPEAT_SLOTS];

	seen[hash % REPEAT_SLOTS] = event;
	return last && last->wd == event->wd && change_of(last->mask) == change_of(event->mask) &&
	       last->len == event->len && memcmp(last->name, event->name, event->len) == 0;
}

void host_read_changes(int watcher, host_change_fn *changed, void *context)
{
	int waiting = 0;

	/* Only what waits now: a busy host would keep us here for ever. */
	if (ioctl(watcher, FIONREAD, &waiting) < 0 || !waiting)
		return;

	/* All are read before any is reported, so one report covers an event's repeats. */
	const struct inotify_event *seen[REPEAT_SLOTS] = { 0 };
	AUTO(free) char *events = xmalloc((size_t)waiting);
	ssize_t len = read(watcher, events, (size_t)waiting);

	for (ssize_t at = 0; at < len;) {
		const struct inotify_event *event = (const void *)(events + at);
		enum host_change change = change_of(event->mask);

		/* Each removal counts: it may free a lock, after what its holder did. */
		if (change == CHANGED_NAME_REMOVED || !is_repeat(seen, event))
			changed(context, event->wd, change, event->len ? event->name : "",
				events_of(event->mask));
		at += (ssize_t)(sizeof(*event) + event->len);
	}
}
