/*
 * macOS's poll says POLLHUP when either direction of a socket has ended, and then hides POLLOUT. It
 * watches no entry without events, only the last entry of each descriptor, no device but a
 * terminal, and not the end of a named pipe. So select does the waiting, and poll only tells what
 * has ended. This file also compiles on Linux, for `make test-darwin`.
 */
/* NOLINTNEXTLINE(bugprone-reserved-identifier): lifts FD_SETSIZE */
#define _DARWIN_UNLIMITED_SELECT

#include "util/os.h"

#include <fcntl.h>
#include <string.h>
#include <sys/select.h>

#include "util/clock.h"

/* Nothing wakes select for the hang-up of a descriptor that is readable and is not being read. */
#define HANGUP_CHECK_MS 50

const short os_poll_hangup = 0x2000; /* a bit that macOS does not use */
const bool os_send_heeds_dontwait = false;

/* Sets of descriptors, each laid out like an fd_set of any size. */
struct sets {
	int limit; /* above every descriptor */
	size_t bytes;
	uint8_t *readable, *writable, *read_ended, *write_ended, *closed, *unread, *asked;
};

#define SET_COUNT 7

static bool has(const uint8_t *set, int fd)
{
	return fd >= 0 && (set[fd / 8] >> fd % 8 & 1);
}

static void add_if(bool wanted, uint8_t *set, int fd)
{
	if (wanted && fd >= 0)
		set[fd / 8] |= (uint8_t)(1 << fd % 8);
}

static struct sets new_sets(const struct pollfd *fds, size_t count)
{
	int limit = 0;

	for (size_t i = 0; i < count; i++)
		limit = MAX(limit, fds[i].fd + 1);

	size_t bytes = ((size_t)limit / 64 + 1) * 8;
	uint8_t *all = xcalloc(SET_COUNT, bytes);

	return (struct sets){
		.limit = limit,
		.bytes = bytes,
		.readable = all,
		.writable = all + bytes,
		.read_ended = all + 2 * bytes,
		.write_ended = all + 3 * bytes,
		.closed = all + 4 * bytes,
		.unread = all + 5 * bytes,
		.asked = all + 6 * bytes,
	};
}

/* A hang-up makes a descriptor readable, so all are watched for that, wanted or not. */
static bool await_any(const struct pollfd *fds, size_t count, struct sets *sets, int64_t deadline)
{
	for (size_t i = 0; i < count; i++) {
		bool unread = has(sets->unread, fds[i].fd);

		add_if(!unread, sets->readable, fds[i].fd);
		add_if(fds[i].events & POLLOUT, sets->writable, fds[i].fd);
		if (unread)
			deadline = MIN(deadline, now_ms() + HANGUP_CHECK_MS);
	}

	int ms = ms_until(deadline);
	struct timeval wait = { ms / 1000, ms % 1000 * 1000L };

	if (select(sets->limit, (fd_set *)sets->readable, (fd_set *)sets->writable, NULL,
		   ms < 0 ? NULL : &wait) >= 0)
		return true;
	memset(sets->readable, 0, sets->bytes);
	memset(sets->writable, 0, sets->bytes);
	return errno == EBADF;
}

/* Asked about one direction, POLLHUP means that this direction has ended. */
static void find_ended(const struct pollfd *fds, size_t count, struct sets *sets, short direction)
{
	AUTO(free) struct pollfd *questions = xcalloc(count + 1, sizeof(*questions));
	uint8_t *ended = direction == POLLIN ? sets->read_ended : sets->write_ended;
	nfds_t asked = 0;

	memset(sets->asked, 0, sets->bytes);
	for (size_t i = 0; i < count; i++) {
		if (fds[i].fd >= 0 && !has(sets->asked, fds[i].fd))
			questions[asked++] = (struct pollfd){ fds[i].fd, direction };
		add_if(true, sets->asked, fds[i].fd);
	}
	poll(questions, asked, 0);
	for (const struct pollfd *each = questions; each < questions + asked; each++) {
		add_if(each->revents & POLLHUP, ended, each->fd);
		add_if((each->revents & POLLNVAL) && fcntl(each->fd, F_GETFD) < 0, sets->closed,
		       each->fd);
	}
}

static short events_of(const struct pollfd *watch, const struct sets *sets)
{
	bool read_ended = has(sets->read_ended, watch->fd);
	bool write_ended = has(sets->write_ended, watch->fd);
	int events = (read_ended || has(sets->readable, watch->fd) ? POLLIN : 0) |
		     (write_ended || has(sets->writable, watch->fd) ? POLLOUT : 0) |
		     (read_ended ? os_poll_hangup : 0);

	if (has(sets->closed, watch->fd))
		return POLLNVAL;
	return (short)((events & watch->events) | (read_ended && write_ended ? POLLHUP : 0));
}

int os_poll(struct pollfd *fds, size_t count, int timeout_ms)
{
	int64_t deadline = timeout_ms < 0 ? NO_DEADLINE : now_ms() + timeout_ms;
	struct sets sets = new_sets(fds, count);
	AUTO(free) uint8_t *storage = sets.readable;
	int ready = 0;

	for (size_t i = 0; i < count; i++)
		fds[i].revents = 0;
	do {
		memset(sets.readable, 0, sets.bytes);
		if (!await_any(fds, count, &sets, deadline))
			return -1;
		find_ended(fds, count, &sets, POLLIN);
		find_ended(fds, count, &sets, POLLOUT);
		for (size_t i = 0; i < count; i++) {
			fds[i].revents = events_of(&fds[i], &sets);
			ready += fds[i].revents != 0;
			add_if(has(sets.readable, fds[i].fd), sets.unread, fds[i].fd);
		}
	} while (!ready && ms_until(deadline));
	return ready;
}

/* APFS can take pages for holes that were written through a mapping, so no hole is believed. */
off_t os_find_hole(int fd, off_t from)
{
	struct stat st;

	if (fstat(fd, &st) < 0)
		return -1;
	if (from < st.st_size)
		return st.st_size;
	errno = ENXIO;
	return -1;
}

off_t os_find_data(int fd, off_t from)
{
	return os_find_hole(fd, from) < 0 ? -1 : from;
}
