#include "vm/review/writer.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "util/mem.h"

/* NFS, CIFS and SMB2 refuse a lease whenever their server has granted none. */
static bool is_remote(int fd)
{
	struct statfs fs;

	return fstatfs(fd, &fs) < 0 || fs.f_type == 0x6969 || fs.f_type == 0xff534d42 ||
	       fs.f_type == 0xfe534d42;
}

/* A file with a writer gets no read lease. Should ours be broken, SIGURG does nothing. */
bool has_writer(int dir, const char *name)
{
	struct stat st;

	if (fstatat(dir, name, &st, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(st.st_mode))
		return false;

	AUTO(close) int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || fcntl(fd, F_SETSIG, SIGURG) < 0)
		return false;
	if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
		return errno == EAGAIN && !is_remote(fd);
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return false;
}
