/* Whatever a guest sends, the mux holds no more than its windows, and records stay in bounds. */
#include "tests/fuzz/fuzz.h"

#include "mux/mux.h"
#include "mux/protocol.h"
#include "mux/record.h"

static bool read_control(const struct frame *frame, void *mux)
{
	AUTO(strlist_release) struct strlist texts = { 0 };
	struct record record;
	struct field field;

	if (record_parse(frame->data, frame->size, RECORD_MAX_TO_HOST, &record) != PARSE_OK)
		return false;
	for (size_t cursor = 0; record_next(&record, &cursor, &field);)
		assert(field.data + field.size <= frame->data + frame->size);
	record_number(&record, TAG_PORT);
	record_strings(&record, TAG_ARG, &texts);
	return frame->type != FRAME_OPEN || mux_accept(mux, frame->stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct mux_stream *ours[3];
	struct mux mux;

	mux_init(&mux, MUX_HOST);
	mux_open(&mux, &(struct buf){ 0 }, ours, ARRAY_SIZE(ours));
	mux_write(ours[0], data, size);
	mux_close(&mux, ours[2]);
	for (size_t at = 0; at < size; at += 7) {
		buf_add(&mux.in, data + at, MIN(size - at, 7));
		if (!mux_parse(&mux, read_control, &mux))
			break;
		mux_consume(&mux, ours[1], ours[1]->received.len / 2);
		mux_flush(&mux);
	}
	for (const struct mux_stream *stream = mux.streams; stream; stream = stream->next)
		assert(stream->received.len + stream->receive_credit <= MUX_WINDOW &&
		       stream->send_credit <= MUX_WINDOW);
	mux_release(&mux);
	return 0;
}
