/*
 * Many byte streams over one port, with credit per stream in each direction: a slow reader holds
 * back its own writer and nobody else. One thread at a time may use a mux. No frame is trusted.
 */
#ifndef ESQ_MUX_MUX_H
#define ESQ_MUX_MUX_H

#include <sys/types.h>

#include "mux/frame.h"

/* The credit that each direction of a stream starts with. Part of the protocol. */
#define MUX_WINDOW (512 * KIB)

/* The host's streams have odd ids and the agent's even ones. */
enum mux_side {
	MUX_HOST = 1,
	MUX_AGENT = 2,
};

struct mux_stream {
	struct mux_stream *next;
	uint32_t id;
	struct buf received; /* take from it with mux_consume */
	struct buf unsent;
	uint64_t written; /* the bytes given to the mux_write functions */
	size_t send_credit, receive_credit;
	bool peer_ended, peer_stopped;
	bool ending, ended, stopped, closed; /* what our side did */
};

struct mux {
	enum mux_side side;
	struct buf in, out; /* the port's bytes, not yet parsed and not yet written */
	struct mux_stream *streams;
	uint32_t next_id;
	bool parked;
	size_t before_park; /* while parked, how much of out may still be written */
};

/* Gets each HELLO, OPEN, PARK and RESUME frame. Returns false for one that breaks the protocol. */
typedef bool mux_control_fn(const struct frame *frame, void *context);

void mux_init(struct mux *mux, enum mux_side side);
void mux_release(struct mux *mux);

/* Forgets every stream and all that waits to be written, for a new epoch. */
void mux_reset(struct mux *mux);

/* Handles each whole frame in mux->in. False if the peer broke the protocol. */
bool mux_parse(struct mux *mux, mux_control_fn *control, void *context);

/* Each moves what it can on a non-blocking port. False at its end or on failure. */
bool mux_read_port(struct mux *mux, int port);
bool mux_write_port(struct mux *mux, int port);

/* Frames what the streams have queued, as credit allows; then how many bytes await the port. */
size_t mux_flush(struct mux *mux);

/* Sends PARK and nothing after it, until mux->parked is cleared. */
void mux_park(struct mux *mux);

/* Opens count streams with consecutive ids of ours, through one OPEN frame that carries service. */
void mux_open(struct mux *mux, const struct buf *service, struct mux_stream **streams,
	      size_t count);

/* Takes up a stream that the peer opened. NULL if the id is not the peer's to use, or is in use. */
struct mux_stream *mux_accept(struct mux *mux, uint32_t id);

/* Queues bytes whatever the credit, so the caller bounds them. */
void mux_write(struct mux_stream *stream, const void *data, size_t len);

/* The same, mostly without a copy. It empties `frame`, which starts with room for a header. */
void mux_write_frame(struct mux *mux, struct mux_stream *stream, struct buf *frame);

/* Whether the port is so far behind that streams should wait. */
bool mux_congested(const struct mux *mux);

/* How many bytes the stream's credit lets it send right now. */
size_t mux_room(const struct mux *mux, const struct mux_stream *stream);

/* Reads from fd straight into a frame; mux_room must be above 0. Returns what read does. */
ssize_t mux_write_from(struct mux *mux, struct mux_stream *stream, int fd);

/* Drops bytes from stream->received, which gives the peer credit for more. */
void mux_consume(struct mux *mux, struct mux_stream *stream, size_t len);

/* The same for all of them, which change places with an empty buffer. */
void mux_take(struct mux *mux, struct mux_stream *stream, struct buf *empty);

/* We write no more, after what is queued; we read no more. */
void mux_end(struct mux_stream *stream);
void mux_stop(struct mux *mux, struct mux_stream *stream);

/* Both. What is queued is still sent, but the caller must forget the stream. */
void mux_close(struct mux *mux, struct mux_stream *stream);

#endif
