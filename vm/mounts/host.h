/* The file calls that differ between host systems. None follows a symlink; failures set errno. */
#ifndef ESQ_VM_MOUNTS_HOST_H
#define ESQ_VM_MOUNTS_HOST_H

#include <sys/stat.h>
#include <time.h>

#include "mux/files.h"

struct host_stat {
	uint64_t device, ino, size, blocks;
	uint64_t birth; /* tells files apart that had one inode number in turn; 0 if unknown */
	struct timespec atime, mtime, ctime;
	int64_t asked_ns; /* the wall clock just before */
	uint32_t mode, nlink, uid, gid;
};

/* An empty name means the descriptor itself. */
bool host_stat(int dir, const char *name, struct host_stat *st);

/* A directory's descriptor that is good for *at calls, and needs no right to read it. */
int host_open_dir(int dir, const char *name);

/* Flags and modes are Linux's. */
bool host_rename(int old_dir, const char *old_name, int new_dir, const char *new_name,
		 unsigned flags);
bool host_allocate(int fd, unsigned mode, off_t offset, off_t length);
bool host_sync(int fd, bool data_only);

/* Makes a FIFO or a socket. */
bool host_make_special(int dir, const char *name, mode_t mode);

/* Extended attributes of a regular file or a directory. An empty name is as for host_stat. */
ssize_t host_get_xattr(int dir, const char *name, const char *key, void *value, size_t size);
ssize_t host_list_xattrs(int dir, const char *name, char *keys, size_t size);
bool host_set_xattr(int dir, const char *name, const char *key, const void *value, size_t size,
		    unsigned flags);
bool host_remove_xattr(int dir, const char *name, const char *key);

/* Never waits. The lock belongs to the open file, whatever owner it names. */
bool host_lock(int fd, const struct files_lock *lock);

/* Fills blocker if a range lock of another open file is in the way. */
void host_test_lock(int fd, const struct files_lock *lock, struct files_lock *blocker);

/* Linux's number for an errno of this host. */
int host_errno_for_guest(int error);

enum host_change {
	CHANGED_NAME_ADDED, /* also by a rename, and in place of another file */
	CHANGED_NAME_REMOVED,
	CHANGED_CONTENT,
	CHANGED_ATTRIBUTES,
	CHANGED_MAYBE, /* a writer has gone, which may have written through a mapping */
	CHANGED_WATCH_ENDED,
	CHANGED_UNKNOWN, /* events were lost */
};

/* The name is empty for the watched file or directory itself. events is for the guest's watchers.
 */
typedef void host_change_fn(void *context, int watch, enum host_change change, const char *name,
			    unsigned events);

/*
 * A descriptor that is readable while changes wait, or -1 if this host cannot report them before
 * the call that made them returns. *max_watches is what leaves room for the user's other programs.
 */
int host_watcher_open(size_t *max_watches);

/* Watching a directory twice gives the same number. -1 if its changes would not all be seen. */
int host_watch(int watcher, int dir);

/* Reports a change of a file's attributes by any name, and so a new link to it, wherever that is.
 */
int host_watch_file(int watcher, int dir, const char *name);
void host_unwatch(int watcher, int watch);

/* Reports at least the changes made before this call. Never blocks. */
void host_read_changes(int watcher, host_change_fn *changed, void *context);

#endif
