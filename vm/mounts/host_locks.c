/* Locks that belong to a descriptor, so that closing another one of the file leaves them. */
#include <fcntl.h>
#include <sys/file.h>

#include "vm/mounts/host.h"

/* macOS has had these for longer than its headers show them. */
#if defined(__APPLE__) && !defined(F_OFD_SETLK)
#define F_OFD_SETLK 90
#define F_OFD_GETLK 92
#endif

static struct flock range_of(const struct files_lock *lock)
{
	static const short types[] = { F_RDLCK, F_WRLCK, F_UNLCK };

	return (struct flock){
		.l_type = types[lock->type],
		.l_whence = SEEK_SET,
		.l_start = (off_t)lock->start,
		.l_len = lock->end == FILES_LOCK_END ? 0 : (off_t)(lock->end - lock->start + 1),
	};
}

bool host_lock(int fd, const struct files_lock *lock)
{
	static const int operations[] = { LOCK_SH, LOCK_EX, LOCK_UN };
	struct flock range = range_of(lock);

	if (lock->kind == FILES_LOCK_FLOCK)
		return flock(fd, operations[lock->type] | LOCK_NB) == 0;
	return fcntl(fd, F_OFD_SETLK, &range) == 0;
}

void host_test_lock(int fd, const struct files_lock *lock, struct files_lock *blocker)
{
	struct flock range = range_of(lock);

	if (fcntl(fd, F_OFD_GETLK, &range) < 0 || range.l_type == F_UNLCK)
		return;
	*blocker = (struct files_lock){
		.start = (uint64_t)range.l_start,
		.end = range.l_len ? (uint64_t)range.l_start + (uint64_t)range.l_len - 1
				   : FILES_LOCK_END,
		.type = range.l_type == F_WRLCK ? FILES_LOCK_WRITE : FILES_LOCK_READ,
	};
}
