/* Joins a stream to a non-blocking socket. */
#ifndef ESQ_MUX_TUNNEL_H
#define ESQ_MUX_TUNNEL_H

#include "mux/mux.h"
#include "mux/pollset.h"

struct tunnel {
	struct mux_stream *stream;
	int socket;
	bool reading, writing; /* the socket's directions that are not over */
	size_t slot;
};

/* Takes the socket. */
static inline struct tunnel tunnel_new(struct mux_stream *stream, int socket)
{
	return (struct tunnel){ stream, socket, true, true, 0 };
}

/* Call the first before each poll and the second after it. */
void tunnel_watch(struct tunnel *tunnel, const struct mux *mux, struct pollset *set);
void tunnel_run(struct tunnel *tunnel, struct mux *mux, const struct pollset *set);

/* Takes no more from the stream, and tells its sender so. Call only while it is writing. */
void tunnel_end_writing(struct tunnel *tunnel, struct mux *mux);

static inline bool tunnel_finished(const struct tunnel *tunnel)
{
	return !tunnel->reading && !tunnel->writing;
}

/* Closes the socket and the stream. */
void tunnel_close(struct tunnel *tunnel, struct mux *mux);

#endif
