#include "cmd/cli/sink.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"

void sink_open(struct sink *sink, int fd)
{
	struct stat st;

	*sink = (struct sink){ .fd = fd };
	if (fstat(fd, &st) < 0)
		return;
	if (S_ISSOCK(st.st_mode))
		sink->kind = os_send_heeds_dontwait ? SINK_SOCKET : SINK_SHARED_PIPE;
	if (!S_ISFIFO(st.st_mode))
		return;

	/* O_NONBLOCK on the inherited descriptor would affect every program that shares it. */
	AUTO(free) char *path = xasprintf("/proc/self/fd/%d", fd);
	int own = open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

	sink->kind = own < 0 ? SINK_SHARED_PIPE : SINK_OWN_PIPE;
	if (own >= 0)
		sink->fd = own;
}

void sink_close(struct sink *sink)
{
	if (sink->kind == SINK_OWN_PIPE)
		close_fd(&sink->fd);
	buf_release(&sink->pending);
}

/* A pipe or socket that is writable has room for PIPE_BUF bytes, and maybe for no more. */
static ssize_t write_in_pieces(int fd, const char *data, size_t len)
{
	size_t done = 0;

	while (done < len && wait_fd(fd, POLLOUT, now_ms())) {
		ssize_t count = write(fd, data + done, MIN(len - done, PIPE_BUF));

		if (count < 0)
			return done ? (ssize_t)done : -1;
		done += (size_t)count;
	}
	return (ssize_t)done;
}

static ssize_t write_once(const struct sink *sink, const char *data, size_t len)
{
	if (sink->kind == SINK_SOCKET)
		return send(sink->fd, data, len, MSG_DONTWAIT);
	if (sink->kind != SINK_SHARED_PIPE)
		return write(sink->fd, data, len);
	return write_in_pieces(sink->fd, data, len);
}

/* How many bytes are dealt with. */
static size_t write_some(struct sink *sink, const char *data, size_t len)
{
	ssize_t count = sink->error || !len ? (ssize_t)len : write_once(sink, data, len);

	if (count >= 0)
		return (size_t)count;
	if (will_retry(count))
		return 0;
	sink->error = errno;
	return len;
}

void sink_write(struct sink *sink, const char *data, size_t len)
{
	size_t written = sink->pending.len ? 0 : write_some(sink, data, len);

	buf_add(&sink->pending, data + written, len - written);
}

void sink_flush(struct sink *sink)
{
	buf_consume(&sink->pending, write_some(sink, sink->pending.data, sink->pending.len));
}
