#include "vm/net/proxy/frames.h"

#include <string.h>
#include <wslay/wslay.h>

#include "vm/net/proxy/redact.h"

#define CONTROL_PAYLOAD_LIMIT 125

struct frame_filter {
	wslay_frame_context_ptr codec;
	struct buf *in, *out;
	struct redactor message;
	struct buf control;
	uint64_t frame_done; /* bytes of the current frame's payload */
};

static ssize_t on_send(const uint8_t *data, size_t len, int flags, void *context)
{
	struct frame_filter *filter = context;

	(void)flags;
	buf_add(filter->out, data, len);
	return (ssize_t)len;
}

static ssize_t on_receive(uint8_t *to, size_t room, int flags, void *context)
{
	struct frame_filter *filter = context;
	size_t len = MIN(room, filter->in->len);

	(void)flags;
	memcpy(to, buf_str(filter->in), len);
	buf_consume(filter->in, len);
	return (ssize_t)len;
}

struct frame_filter *frame_filter_new(const struct matcher *matcher)
{
	static const struct wslay_frame_callbacks callbacks = { on_send, on_receive };
	struct frame_filter *filter = xcalloc(1, sizeof(*filter));

	filter->message.matcher = matcher;
	if (wslay_frame_context_init(&filter->codec, &callbacks, filter) != 0)
		abort(); /* out of memory */
	return filter;
}

void frame_filter_free(struct frame_filter *filter)
{
	wslay_frame_context_free(filter->codec);
	redactor_release(&filter->message);
	buf_release(&filter->control);
	free(filter);
}

static void send_frame(struct frame_filter *filter, uint8_t opcode, bool is_final,
		       const struct buf *payload)
{
	struct wslay_frame_iocb frame = {
		.fin = is_final,
		.opcode = opcode,
		.payload_length = payload->len,
		.data = (const uint8_t *)buf_str(payload),
		.data_length = payload->len,
	};

	wslay_frame_send(filter->codec, &frame);
}

static void pass_piece(struct frame_filter *filter, const struct wslay_frame_iocb *piece)
{
	AUTO(buf_release) struct buf payload = { 0 };
	bool starts_frame = filter->frame_done == 0;
	bool ends_frame = filter->frame_done + piece->data_length == piece->payload_length;

	filter->frame_done = ends_frame ? 0 : filter->frame_done + piece->data_length;
	if (!wslay_is_ctrl_frame(piece->opcode)) {
		redactor_add(&filter->message, piece->data, piece->data_length, &payload);
		if (ends_frame && piece->fin)
			redactor_finish(&filter->message, &payload);
		send_frame(filter, starts_frame ? piece->opcode : WSLAY_CONTINUATION_FRAME,
			   ends_frame && piece->fin, &payload);
		return;
	}
	buf_add(&filter->control, piece->data, piece->data_length);
	if (!ends_frame)
		return;
	redact(filter->message.matcher, buf_str(&filter->control), filter->control.len, &payload);
	buf_truncate(&payload, MIN(payload.len, CONTROL_PAYLOAD_LIMIT));
	buf_truncate(&filter->control, 0);
	send_frame(filter, piece->opcode, true, &payload);
}

bool frame_filter_run(struct frame_filter *filter, struct buf *in, struct buf *out)
{
	filter->in = in;
	filter->out = out;
	for (;;) {
		struct wslay_frame_iocb piece = { 0 };
		ssize_t result = wslay_frame_recv(filter->codec, &piece);

		if (result == WSLAY_ERR_WANT_READ && !in->len)
			return true;
		if (result == WSLAY_ERR_WANT_READ)
			continue;
		if (result < 0 || piece.rsv || piece.mask)
			return false;
		if (piece.data_length || !piece.payload_length)
			pass_piece(filter, &piece);
	}
}
