/* Joins a stream to non-blocking descriptors: a socket, or a pipe for each direction. */
#ifndef ESQ_MUX_TUNNEL_H
#define ESQ_MUX_TUNNEL_H

#include "mux/mux.h"
#include "mux/pollset.h"

struct tunnel {
	struct mux_stream *stream; /* NULL once closed */
	int source; /* read into the stream; -1 once that direction is over */
	int sink; /* written from the stream; likewise. A socket is both */
	size_t source_slot, sink_slot;
};

/* Takes the descriptors. Either may be -1. */
void tunnel_init(struct tunnel *tunnel, struct mux *mux, struct mux_stream *stream, int source,
		 int sink);

/* Call the first before each poll and the second after it. */
void tunnel_watch(struct tunnel *tunnel, const struct mux *mux, struct pollset *set);
void tunnel_run(struct tunnel *tunnel, struct mux *mux, const struct pollset *set);

static inline bool tunnel_finished(const struct tunnel *tunnel)
{
	return tunnel->source < 0 && tunnel->sink < 0;
}

/* Closes the descriptors and the stream. */
void tunnel_close(struct tunnel *tunnel, struct mux *mux);

#endif
