/* Preloaded into esq and QEMU, this makes opening /dev/fd/N a dup, as it is on macOS. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define FD_FOLDER "/dev/fd/"

static int open_or_duplicate(const char *path, int flags, mode_t mode)
{
	if (strncmp(path, FD_FOLDER, strlen(FD_FOLDER)) != 0)
		return openat(AT_FDCWD, path, flags, mode);
	return fcntl((int)strtol(path + strlen(FD_FOLDER), NULL, 10), F_DUPFD_CLOEXEC, 0);
}

static int open_with_mode(const char *path, int flags, ...)
{
	bool creates = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
	va_list args;

	va_start(args, flags);
	mode_t mode = creates ? va_arg(args, mode_t) : 0;
	va_end(args);
	return open_or_duplicate(path, flags, mode);
}

/* The last is what a fortified program calls if it gives no mode. */
#define STAND_IN(name) \
	int stand_in_##name(const char *path, int flags, ...) __asm__(#name) \
		__attribute__((alias("open_with_mode")))
STAND_IN(open);
STAND_IN(open64);
STAND_IN(__open64_2);
