#include "mux/tunnel.h"

#include <sys/socket.h>

/* Only Linux then fails the peer's writes. On macOS they fail once the socket is closed. */
static void end_reading(struct tunnel *tunnel)
{
	tunnel->reading = false;
	shutdown(tunnel->socket, SHUT_RD);
	mux_end(tunnel->stream);
}

void tunnel_end_writing(struct tunnel *tunnel, struct mux *mux)
{
	tunnel->writing = false;
	shutdown(tunnel->socket, SHUT_WR);
	mux_stop(mux, tunnel->stream);
}

void tunnel_watch(struct tunnel *tunnel, const struct mux *mux, struct pollset *set)
{
	const struct mux_stream *stream = tunnel->stream;
	bool may_send = tunnel->reading && mux_room(mux, stream) && !mux_congested(mux);
	int events = (may_send ? POLLIN : 0) | (stream->received.len ? POLLOUT : 0);

	/* An idle socket is watched too, for the hang-up of its reader. */
	tunnel->slot = pollset_add(set, may_send || tunnel->writing ? tunnel->socket : -1, events);
}

static void write_socket(struct tunnel *tunnel, struct mux *mux, int events)
{
	struct mux_stream *stream = tunnel->stream;
	bool broken = events & (POLLERR | POLLHUP);

	if (stream->received.len && !broken) {
		ssize_t count = write(tunnel->socket, stream->received.data, stream->received.len);

		if (count > 0)
			mux_consume(mux, stream, (size_t)count);
		else
			broken = !will_retry(count);
	}
	if (broken || (stream->peer_ended && !stream->received.len))
		tunnel_end_writing(tunnel, mux);
}

static void read_socket(struct tunnel *tunnel, struct mux *mux, int events)
{
	if (tunnel->stream->peer_stopped) {
		end_reading(tunnel);
	} else if ((events & ~POLLOUT) && mux_room(mux, tunnel->stream)) {
		/* Congestion is not checked again, so that each ready stream gets its turn. */
		ssize_t count = mux_write_from(mux, tunnel->stream, tunnel->socket);

		if (count <= 0 && !will_retry(count))
			end_reading(tunnel);
	}
}

void tunnel_run(struct tunnel *tunnel, struct mux *mux, const struct pollset *set)
{
	int events = pollset_events(set, tunnel->slot);

	if (tunnel->writing)
		write_socket(tunnel, mux, events);
	if (tunnel->reading)
		read_socket(tunnel, mux, events);
}

void tunnel_close(struct tunnel *tunnel, struct mux *mux)
{
	close(tunnel->socket);
	mux_close(mux, tunnel->stream);
}
