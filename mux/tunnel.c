#include "mux/tunnel.h"

#include <sys/socket.h>

static void end_direction(int *fd, int other_fd, int how)
{
	if (*fd >= 0 && *fd == other_fd)
		shutdown(take_fd(fd), how);
	else
		close_fd(fd);
}

static void end_source(struct tunnel *tunnel)
{
	end_direction(&tunnel->source, tunnel->sink, SHUT_RD);
	mux_end(tunnel->stream);
}

static void end_sink(struct tunnel *tunnel, struct mux *mux)
{
	end_direction(&tunnel->sink, tunnel->source, SHUT_WR);
	mux_stop(mux, tunnel->stream);
}

void tunnel_init(struct tunnel *tunnel, struct mux *mux, struct mux_stream *stream, int source,
		 int sink)
{
	*tunnel = (struct tunnel){ .stream = stream, .source = source, .sink = sink };
	if (source < 0)
		mux_end(stream);
	if (sink < 0)
		mux_stop(mux, stream);
}

void tunnel_watch(struct tunnel *tunnel, const struct mux *mux, struct pollset *set)
{
	const struct mux_stream *stream = tunnel->stream;
	bool may_send = mux_room(mux, stream) && !mux_congested(mux);

	tunnel->source_slot = pollset_add(set, may_send ? tunnel->source : -1, POLLIN);

	/* An idle sink is watched too, for the hang-up of its reader. */
	tunnel->sink_slot = pollset_add(set, tunnel->sink, stream->received.len ? POLLOUT : 0);
}

static bool will_retry(ssize_t result)
{
	return result < 0 && (errno == EAGAIN || errno == EINTR);
}

static void run_sink(struct tunnel *tunnel, struct mux *mux, int events)
{
	struct mux_stream *stream = tunnel->stream;
	bool broken = events & (POLLERR | POLLHUP);

	if (stream->received.len && !broken) {
		ssize_t count = write(tunnel->sink, stream->received.data, stream->received.len);

		if (count > 0)
			mux_consume(mux, stream, (size_t)count);
		else
			broken = !will_retry(count);
	}
	if (broken || (stream->peer_ended && !stream->received.len))
		end_sink(tunnel, mux);
}

static void run_source(struct tunnel *tunnel, struct mux *mux, int events)
{
	if (tunnel->stream->peer_stopped) {
		end_source(tunnel);
	} else if (events && mux_room(mux, tunnel->stream)) {
		/* Congestion is not checked again, so that each ready stream gets its turn. */
		ssize_t count = mux_write_from(mux, tunnel->stream, tunnel->source);

		if (count <= 0 && !will_retry(count))
			end_source(tunnel);
	}
}

void tunnel_run(struct tunnel *tunnel, struct mux *mux, const struct pollset *set)
{
	if (tunnel->sink >= 0)
		run_sink(tunnel, mux, pollset_events(set, tunnel->sink_slot));
	if (tunnel->source >= 0)
		run_source(tunnel, mux, pollset_events(set, tunnel->source_slot));
}

void tunnel_close(struct tunnel *tunnel, struct mux *mux)
{
	if (tunnel->sink == tunnel->source)
		tunnel->sink = -1;
	close_fd(&tunnel->source);
	close_fd(&tunnel->sink);
	if (tunnel->stream)
		mux_close(mux, take_ptr(&tunnel->stream));
}
