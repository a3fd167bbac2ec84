/*
 * Preloaded or linked into esq, this gives some calls the behaviour that they have on macOS. It
 * leaves every other program alone. ESQ_TEST_DARWIN may name the only traits to imitate.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "tests/preload/darwin_poll.h"

#define NEXT(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define FD_FOLDER "/proc/self/fd/"

static struct {
	bool poll, shutdown, dontwait, holes, pipes, inotify;
} imitates;

static bool is_chosen(const char *trait)
{
	const char *chosen = getenv("ESQ_TEST_DARWIN");

	return !chosen || strstr(chosen, trait);
}

__attribute__((constructor)) static void choose_traits(void)
{
	char program[PATH_MAX] = "";

	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0 ||
	    (strcmp(basename(program), "esq") != 0 && strcmp(basename(program), "bare_proxy") != 0))
		return;
	imitates.poll = is_chosen("poll");
	imitates.shutdown = is_chosen("shutdown");
	imitates.dontwait = is_chosen("dontwait");
	imitates.holes = is_chosen("holes");
	imitates.pipes = is_chosen("pipes");
	imitates.inotify = is_chosen("inotify");
}

static int fail_with(int error)
{
	errno = error;
	return -1;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's are reserved names */
int poll(struct pollfd *fds, nfds_t count, int ms)
{
	return (imitates.poll && count ? darwin_poll : linux_poll)(fds, count, ms);
}

/*
 * After soshutdownlock_final, which stops at a direction that has ended already. The peer learns
 * nothing of SHUT_RD. Here it does learn of SHUT_RDWR, since nothing else would wake our readers.
 */
int shutdown(int socket, int how)
{
	struct pollfd reading = { socket, POLLRDHUP };

	if (imitates.shutdown && how != SHUT_WR && linux_poll(&reading, 1, 0) > 0)
		return fail_with(ENOTCONN);
	return imitates.shutdown && how == SHUT_RD ? 0 : NEXT(shutdown)(socket, how);
}

/* sosendcheck heeds only O_NONBLOCK. An empty send is has_shut_its_writing's question. */
ssize_t send(int socket, const void *data, size_t len, int flags)
{
	return sendto(socket, data, len, imitates.dontwait && len ? flags & ~MSG_DONTWAIT : flags,
		      NULL, 0);
}

/* A sparse file with no name is a guest's memory, of which QEMU has written back nothing. */
off_t lseek(int fd, off_t offset, int whence)
{
	struct stat st;

	if (!imitates.holes || (whence != SEEK_DATA && whence != SEEK_HOLE) || fstat(fd, &st) < 0 ||
	    st.st_nlink || st.st_blocks * 512 >= st.st_size)
		return NEXT(lseek)(fd, offset, whence);
	return whence == SEEK_DATA ? fail_with(ENXIO) : NEXT(lseek)(fd, offset, SEEK_SET);
}

/* Without /proc, a pipe cannot be opened again with flags of one's own. */
int open(const char *path, int flags, ...)
{
	struct stat st;
	va_list rest;

	va_start(rest, flags);

	mode_t mode = va_arg(rest, mode_t);

	va_end(rest);
	if (imitates.pipes && strncmp(path, FD_FOLDER, strlen(FD_FOLDER)) == 0 &&
	    stat(path, &st) == 0 && S_ISFIFO(st.st_mode))
		return fail_with(ENOENT);
	return NEXT(open)(path, flags, mode);
}

/* The file server then looks for the host's changes itself, as it does with host_darwin.c. */
int inotify_init1(int flags)
{
	return imitates.inotify ? fail_with(ENOSYS) : NEXT(inotify_init1)(flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
