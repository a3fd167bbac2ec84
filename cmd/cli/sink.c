#include "cmd/cli/sink.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "util/clock.h"
#include "util/files.h"

void sink_open(struct sink *sink, int fd)
{
	struct stat st;

	*sink = (struct sink){ .fd = fd };
	if (fstat(fd, &st) < 0)
		return;
	if (S_ISSOCK(st.st_mode))
		sink->kind = SINK_SOCKET;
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

static ssize_t write_once(const struct sink *sink, const char *data, size_t len)
{
	if (sink->kind == SINK_SOCKET)
		return send(sink->fd, data, len, MSG_DONTWAIT);
	if (sink->kind != SINK_SHARED_PIPE)
		return write(sink->fd, data, len);
	return wait_fd(sink->fd, POLLOUT, now_ms()) ? write(sink->fd, data, MIN(len, PIPE_BUF)) : 0;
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
