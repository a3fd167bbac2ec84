#include "mux/mux.h"

#include "mux/protocol.h"
#include "util/bytes.h"

/* Streams wait while this much is queued, so that a signal is never far back in the queue. */
#define OUT_HIGH_WATER (128 * KIB)

#define READ_SIZE (256 * KIB)

void mux_init(struct mux *mux, enum mux_side side)
{
	*mux = (struct mux){ .side = side, .next_id = side };
}

static void free_stream(struct mux_stream **link)
{
	struct mux_stream *stream = *link;

	*link = stream->next;
	buf_release(&stream->received);
	buf_release(&stream->unsent);
	free(stream);
}

void mux_reset(struct mux *mux)
{
	while (mux->streams)
		free_stream(&mux->streams);
	buf_truncate(&mux->out, 0);
	mux->next_id = mux->side;
	mux->parked = false;
}

void mux_release(struct mux *mux)
{
	mux_reset(mux);
	buf_release(&mux->in);
	buf_release(&mux->out);
}

static struct mux_stream *find_stream(const struct mux *mux, uint32_t id)
{
	struct mux_stream *stream = mux->streams;

	while (stream && stream->id != id)
		stream = stream->next;
	return stream;
}

static struct mux_stream *add_stream(struct mux *mux, uint32_t id)
{
	struct mux_stream *stream = xmalloc(sizeof(*stream));

	*stream = (struct mux_stream){
		.next = mux->streams,
		.id = id,
		.send_credit = MUX_WINDOW,
		.receive_credit = MUX_WINDOW,
	};
	mux->streams = stream;
	return stream;
}

void mux_open(struct mux *mux, const struct buf *service, struct mux_stream **streams, size_t count)
{
	/* Ids wrap round in the end, and may then meet a stream that is still open. */
	for (size_t unused = 0; unused < count; mux->next_id += 2)
		unused = find_stream(mux, mux->next_id) ? 0 : unused + 1;

	uint32_t first = mux->next_id - 2 * (uint32_t)count;

	for (size_t i = 0; i < count; i++)
		streams[i] = add_stream(mux, first + 2 * (uint32_t)i);
	frame_add(&mux->out, FRAME_OPEN, first, service->data, service->len);
}

struct mux_stream *mux_accept(struct mux *mux, uint32_t id)
{
	if (id % 2 == mux->side % 2 || find_stream(mux, id))
		return NULL;
	return add_stream(mux, id);
}

static bool handle_stream_frame(struct mux_stream *stream, const struct frame *frame)
{
	switch (frame->type) {
	case FRAME_DATA:
		if (stream->peer_ended || frame->size > stream->receive_credit)
			return false;
		stream->receive_credit -= frame->size;
		if (!stream->stopped)
			buf_add(&stream->received, frame->data, frame->size);
		return true;
	case FRAME_CREDIT:
		if (frame->size != 4 || load_be32(frame->data) > MUX_WINDOW - stream->send_credit)
			return false;
		stream->send_credit += load_be32(frame->data);
		return true;
	case FRAME_END:
		stream->peer_ended = true;
		return true;
	default:
		stream->peer_stopped = true;
		return true;
	}
}

bool mux_parse(struct mux *mux, mux_control_fn *control, void *context)
{
	struct frame frame;
	enum parse parsed;

	while ((parsed = frame_parse(mux->in.data, mux->in.len, &frame)) == PARSE_OK) {
		if (frame.type >= FRAME_DATA && frame.type <= FRAME_STOP) {
			/* Frames may cross with our closing of their stream. */
			struct mux_stream *stream = find_stream(mux, frame.stream);

			if (stream && !handle_stream_frame(stream, &frame))
				return false;
		} else if (!control(&frame, context)) {
			return false;
		}
		buf_consume(&mux->in, FRAME_HEADER_SIZE + frame.size);
	}
	return parsed == PARSE_MORE;
}

bool mux_read_port(struct mux *mux, int port)
{
	size_t total = 0;
	ssize_t count;

	do {
		count = read(port, buf_reserve(&mux->in, READ_SIZE - total), READ_SIZE - total);
		if (count <= 0)
			return total || will_retry(count);
		buf_commit(&mux->in, (size_t)count);
		total += (size_t)count;
	} while (count == PORT_READ_MAX && total < READ_SIZE);
	return true;
}

bool mux_congested(const struct mux *mux)
{
	return mux->out.len >= OUT_HIGH_WATER;
}

static void flush_stream(struct mux *mux, struct mux_stream *stream)
{
	if (stream->peer_stopped) {
		buf_release(&stream->unsent);
		stream->ended = true;
		return;
	}

	/* Small messages pass even while the port is behind. */
	size_t size = MIN(MIN(stream->unsent.len, stream->send_credit), FRAME_MAX_PAYLOAD);

	if (size && !(mux_congested(mux) && size > 4 * KIB)) {
		frame_add(&mux->out, FRAME_DATA, stream->id, stream->unsent.data, size);
		buf_consume(&stream->unsent, size);
		stream->send_credit -= size;
	}
	if (stream->ending && !stream->ended && !stream->unsent.len) {
		frame_add(&mux->out, FRAME_END, stream->id, NULL, 0);
		stream->ended = true;
	}
}

size_t mux_flush(struct mux *mux)
{
	for (struct mux_stream **link = &mux->streams; *link;) {
		flush_stream(mux, *link);
		if ((*link)->closed && (*link)->ended)
			free_stream(link);
		else
			link = &(*link)->next;
	}
	return mux->parked ? mux->before_park : mux->out.len;
}

bool mux_write_port(struct mux *mux, int port)
{
	for (size_t waiting; (waiting = mux_flush(mux));) {
		ssize_t count = write(port, mux->out.data, waiting);

		if (count < 0)
			return will_retry(count);
		buf_consume(&mux->out, (size_t)count);
		if (mux->parked)
			mux->before_park -= (size_t)count;
	}
	return true;
}

void mux_park(struct mux *mux)
{
	frame_add(&mux->out, FRAME_PARK, 0, NULL, 0);
	mux->parked = true;
	mux->before_park = mux->out.len;
}

void mux_write(struct mux_stream *stream, const void *data, size_t len)
{
	buf_add(&stream->unsent, data, len);
	stream->written += len;
}

size_t mux_room(const struct mux *mux, const struct mux_stream *stream)
{
	if (stream->unsent.len || mux->parked)
		return 0;
	return MIN(stream->send_credit, FRAME_MAX_PAYLOAD);
}

ssize_t mux_write_from(struct mux *mux, struct mux_stream *stream, int fd)
{
	size_t room = mux_room(mux, stream);
	char *frame = buf_reserve(&mux->out, FRAME_HEADER_SIZE + room);
	ssize_t count = read(fd, frame + FRAME_HEADER_SIZE, room);

	if (count > 0) {
		frame_put_header(frame, FRAME_DATA, stream->id, (size_t)count);
		buf_commit(&mux->out, FRAME_HEADER_SIZE + (size_t)count);
		stream->send_credit -= (size_t)count;
		stream->written += (uint64_t)count;
	}
	return count;
}

void mux_write_frame(struct mux *mux, struct mux_stream *stream, struct buf *frame)
{
	size_t size = frame->len - FRAME_HEADER_SIZE;

	/* The rest of a very large pipe may not fit in memory twice. */
	if (size > MUX_WINDOW && !stream->unsent.len) {
		buf_consume(frame, FRAME_HEADER_SIZE);
		buf_swap(frame, &stream->unsent);
		stream->written += size;
		return;
	}
	if (!size || size > mux_room(mux, stream) || mux->out.len) {
		mux_write(stream, frame->data + FRAME_HEADER_SIZE, size);
		buf_truncate(frame, 0);
		return;
	}
	frame_put_header(frame->data, FRAME_DATA, stream->id, size);
	buf_swap(frame, &mux->out);
	stream->send_credit -= size;
	stream->written += size;
}

void mux_take(struct mux *mux, struct mux_stream *stream, struct buf *empty)
{
	buf_swap(empty, &stream->received);
	mux_consume(mux, stream, 0);
}

void mux_consume(struct mux *mux, struct mux_stream *stream, size_t len)
{
	buf_consume(&stream->received, len);

	/* Granting in large steps spares the guest a wake-up for each. */
	size_t grant = MUX_WINDOW - stream->receive_credit - stream->received.len;
	uint8_t payload[4];

	if (grant < MUX_WINDOW / 2 || stream->peer_ended)
		return;
	store_be32(payload, (uint32_t)grant);
	frame_add(&mux->out, FRAME_CREDIT, stream->id, payload, sizeof(payload));
	stream->receive_credit += grant;
}

void mux_end(struct mux_stream *stream)
{
	stream->ending = true;
}

void mux_stop(struct mux *mux, struct mux_stream *stream)
{
	if (!stream->stopped && !stream->peer_ended)
		frame_add(&mux->out, FRAME_STOP, stream->id, NULL, 0);
	stream->stopped = true;
	buf_release(&stream->received);
}

void mux_close(struct mux *mux, struct mux_stream *stream)
{
	mux_stop(mux, stream);
	mux_end(stream);
	stream->closed = true;
}
