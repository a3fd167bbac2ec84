#include "mux/frame.h"

#include "util/bytes.h"

enum parse frame_parse(const char *input, size_t len, struct frame *frame)
{
	if (len < FRAME_HEADER_SIZE)
		return PARSE_MORE;

	uint32_t size = load_be32(input);
	uint8_t type = (uint8_t)input[8];

	if (size > FRAME_MAX_PAYLOAD || type >= FRAME_TYPE_COUNT)
		return PARSE_BAD;
	if (len - FRAME_HEADER_SIZE < size)
		return PARSE_MORE;
	*frame = (struct frame){
		.type = type,
		.stream = load_be32(input + 4),
		.data = input + FRAME_HEADER_SIZE,
		.size = size,
	};
	return PARSE_OK;
}

void frame_put_header(char *header, enum frame_type type, uint32_t stream, size_t size)
{
	store_be32(header, (uint32_t)size);
	store_be32(header + 4, stream);
	header[8] = (char)type;
}

void frame_add(struct buf *out, enum frame_type type, uint32_t stream, const void *data,
	       size_t size)
{
	frame_put_header(buf_reserve(out, FRAME_HEADER_SIZE + size), type, stream, size);
	buf_commit(out, FRAME_HEADER_SIZE);
	buf_add(out, data, size);
}
