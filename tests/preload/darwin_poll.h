/* poll as macOS has it, after poll_nocancel and the filters that it registers in Apple's xnu. */
#ifndef ESQ_TESTS_DARWIN_POLL_H
#define ESQ_TESTS_DARWIN_POLL_H

#include <errno.h>
#include <linux/magic.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>

#include "util/clock.h"

/* A program that was built for Linux says POLLRDHUP where one for macOS says POLLHUP. */
#define READ_FILTER (POLLIN | POLLHUP | POLLRDHUP)
#define FIRST_PTY_MAJOR 136
#define TTY_MAJOR 5 /* of /dev/tty, which is minor 0, and of /dev/ptmx */

static int linux_poll(struct pollfd *fds, nfds_t count, int ms)
{
	return ppoll(fds, count,
		     ms < 0 ? NULL : &(struct timespec){ ms / 1000, ms % 1000 * NS_PER_MS }, NULL);
}

static bool is_unwatchable(int fd)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return true;
	return S_ISCHR(st.st_mode) && major(st.st_rdev) / 8 != FIRST_PTY_MAJOR / 8 &&
	       !(major(st.st_rdev) == TTY_MAJOR && minor(st.st_rdev));
}

static bool is_named_pipe(int fd)
{
	struct stat st;
	struct statfs fs;

	return fstat(fd, &st) == 0 && S_ISFIFO(st.st_mode) && fstatfs(fd, &fs) == 0 &&
	       fs.f_type != PIPEFS_MAGIC;
}

/* Linux's poll has no event for this. */
static bool has_shut_its_writing(int fd)
{
	struct tcp_info tcp;

	if (getsockopt(fd, IPPROTO_TCP, TCP_INFO, &tcp, &(socklen_t){ sizeof(tcp) }) == 0)
		return tcp.tcpi_state == TCP_FIN_WAIT1 || tcp.tcpi_state == TCP_FIN_WAIT2;

	int type = 0;

	getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){ sizeof(type) });
	return type == SOCK_STREAM && send(fd, "", 0, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 &&
	       errno == EPIPE;
}

/* Fires the filters of one entry that Linux's answer sets off. Each fires only once. */
static void fire_filters(struct pollfd *asked, struct pollfd *filters)
{
	int seen = filters->revents;

	if ((seen & (POLLHUP | POLLERR)) && is_named_pipe(asked->fd)) {
		asked->revents = (short)(seen & asked->events & POLLIN);
		filters->events = 0;
	}
	if ((filters->events & POLLIN) && (seen & ~POLLOUT)) {
		asked->revents = (short)((asked->events & POLLIN) |
					 (seen & (POLLRDHUP | POLLHUP | POLLERR) ? POLLHUP : 0));
		filters->events &= POLLOUT;
	}
	if ((filters->events & POLLOUT) && !(asked->revents & POLLHUP)) {
		if ((seen & (POLLHUP | POLLERR)) || has_shut_its_writing(asked->fd))
			asked->revents |= POLLHUP;
		else
			asked->revents = (short)(asked->revents | (seen & POLLOUT));
	}
	if (!filters->events)
		filters->fd = -1;
}

/* A later entry for the same descriptor takes a filter over. */
static short filters_of(const struct pollfd *entry, const struct pollfd *end)
{
	int filters =
		(entry->events & READ_FILTER ? POLLIN | POLLRDHUP : 0) | (entry->events & POLLOUT);

	for (const struct pollfd *later = entry + 1; later < end; later++)
		if (later->fd == entry->fd)
			filters &= ~((later->events & READ_FILTER ? POLLIN | POLLRDHUP : 0) |
				     (later->events & POLLOUT));
	return (short)(entry->fd < 0 ? 0 : filters);
}

static int darwin_poll(struct pollfd *fds, nfds_t count, int ms)
{
	int64_t deadline = ms < 0 ? NO_DEADLINE : now_ms() + ms;
	struct pollfd *filters = calloc(count + 1, sizeof(*filters));
	int ready = 0, saved = errno;

	for (nfds_t i = 0; i < count; i++) {
		filters[i].events = filters_of(&fds[i], fds + count);
		fds[i].revents = filters[i].events && is_unwatchable(fds[i].fd) ? POLLNVAL : 0;
		filters[i].fd = filters[i].events && !fds[i].revents ? fds[i].fd : -1;
	}
	for (bool first = true; !ready && (first || ms_until(deadline)); first = false) {
		if (linux_poll(filters, count, first ? 0 : ms_until(deadline)) < 0) {
			ready = -1;
			saved = errno;
		}
		for (nfds_t i = 0; ready >= 0 && i < count; i++) {
			if (filters[i].fd >= 0)
				fire_filters(&fds[i], &filters[i]);
			ready += fds[i].revents != 0;
		}
	}
	free(filters);
	errno = saved;
	return ready;
}

#endif
