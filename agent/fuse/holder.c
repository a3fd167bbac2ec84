#include "agent/fuse/holder.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>

#include "agent/small_files.h"

#define SLEEP_TRIES 5000

struct call {
	int fd; /* -1 if it is unknown */
	bool is_of_process;
};

/* The line has the call's number, and then its arguments: for both calls a descriptor and a verb.
 */
static struct call read_call(const struct files_lock *lock)
{
	char path[40], line[64], *rest;

	snprintf(path, sizeof(path), "/proc/%u/syscall", lock->thread);
	for (int tries = 0; read_start(path, line, sizeof(line)) && tries < SLEEP_TRIES; tries++) {
		if (strtol(line, &rest, 10) < 0)
			break;

		/* It reads "running" until the thread has gone to sleep. */
		if (rest == line) {
			usleep(200);
			continue;
		}

		int fd = (int)strtoul(rest, &rest, 16), verb = (int)strtoul(rest, NULL, 16);

		return (struct call){ fd, lock->kind == FILES_LOCK_RANGE && verb != F_OFD_SETLK &&
						  verb != F_OFD_SETLKW };
	}
	return (struct call){ .fd = -1 };
}

static int open_process(pid_t pid)
{
	return (int)syscall(SYS_pidfd_open, pid, 0);
}

static int borrow(pid_t pid, int fd)
{
	AUTO(close) int process = open_process(pid);

	return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

/* epoll knows a file together with its number here, so that is always the same. */
static bool control(int epoll, int operation, int file)
{
	static int slot = -1;
	struct epoll_event event = { .events = EPOLLIN | EPOLLOUT };

	if (slot < 0)
		slot = fcntl(epoll, F_DUPFD_CLOEXEC, 0);
	if (slot < 0 || dup3(file, slot, O_CLOEXEC) < 0)
		return false;

	bool done = epoll_ctl(epoll, operation, slot, &event) == 0;

	dup3(epoll, slot, O_CLOEXEC);
	return done;
}

struct holder holder_find(const struct files_lock *lock)
{
	struct call call = read_call(lock);
	struct holder holder = {
		.pid = (pid_t)lock->pid,
		.fd = call.is_of_process ? call.fd : -1,
		.epoll = epoll_create1(EPOLL_CLOEXEC),
	};
	AUTO(close) int file = borrow(holder.pid, call.fd);

	if (file < 0 || !control(holder.epoll, EPOLL_CTL_ADD, file))
		close_fd(&holder.epoll);
	return holder;
}

bool holder_is_process(const struct files_lock *lock)
{
	return read_call(lock).is_of_process;
}

/* A request to unlock does not name its process. */
static pid_t process_of(uint32_t thread)
{
	char path[40], status[256];

	snprintf(path, sizeof(path), "/proc/%u/status", thread);
	read_start(path, status, sizeof(status));

	const char *line = strstr(status, "\nTgid:");

	return line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : 0;
}

void holder_write_back(const struct files_lock *lock)
{
	pid_t pid = lock->pid ? (pid_t)lock->pid : process_of(lock->thread);
	AUTO(close) int file = borrow(pid, read_call(lock).fd);

	sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
}

static bool is_running(pid_t pid)
{
	AUTO(close) int process = open_process(pid);

	return process < 0 ? errno != ESRCH : poll(&(struct pollfd){ process, POLLIN }, 1, 0) <= 0;
}

bool holder_is_there(const struct holder *holder)
{
	struct epoll_event event;

	if (holder->epoll < 0)
		return is_running(holder->pid);

	/* A file is always ready, so it is missing only once it has been closed everywhere. */
	if (epoll_wait(holder->epoll, &event, 1, 0) == 0)
		return false;
	if (holder->fd < 0)
		return true;

	AUTO(close) int file = borrow(holder->pid, holder->fd);

	if (file < 0)
		return errno != EBADF && is_running(holder->pid);
	return control(holder->epoll, EPOLL_CTL_MOD, file);
}

void holder_release(struct holder *holder)
{
	close_fd(&holder->epoll);
}
