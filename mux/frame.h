/* The mux's frames: size (4 bytes, big-endian), stream (4), type (1), then the payload. */
#ifndef ESQ_MUX_FRAME_H
#define ESQ_MUX_FRAME_H

#include "util/buf.h"

#define FRAME_HEADER_SIZE 9
#define FRAME_MAX_PAYLOAD (128 * KIB)

/* Checkpoints hold old agents, so these numbers never change. */
enum frame_type {
	FRAME_HELLO, /* a record; the host's starts an epoch, the agent's answers */
	FRAME_OPEN, /* a record that names the service */
	FRAME_DATA,
	FRAME_CREDIT, /* 4 bytes: how much more the peer may send */
	FRAME_END, /* the sender writes no more on this stream */
	FRAME_STOP, /* the sender reads no more on it */
	FRAME_PARK, /* the sender is silent from here until HELLO or RESUME */
	FRAME_RESUME,
	FRAME_TYPE_COUNT,
};

struct frame {
	enum frame_type type;
	uint32_t stream;
	const char *data; /* borrowed from the input */
	size_t size;
};

enum parse {
	PARSE_OK,
	PARSE_MORE,
	PARSE_BAD,
};

enum parse frame_parse(const char *input, size_t len, struct frame *frame);
void frame_put_header(char *header, enum frame_type type, uint32_t stream, size_t size);
void frame_add(struct buf *out, enum frame_type type, uint32_t stream, const void *data,
	       size_t size);

#endif
