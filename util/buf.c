#include "util/buf.h"

#include <string.h>

static void move_to_front(struct buf *buf)
{
	if (!buf->data || !buf->consumed)
		return;
	buf->data = memmove(buf->data - buf->consumed, buf->data, buf->len + 1);
	buf->capacity += buf->consumed;
	buf->consumed = 0;
}

char *buf_reserve(struct buf *buf, size_t len)
{
	if (len > SIZE_MAX / 4)
		abort();

	size_t needed = buf->len + len + 1;

	if (buf->data && needed <= buf->capacity)
		return buf->data + buf->len;

	/* Moving must win back as much as it copies, or a queue would take quadratic time. */
	bool moving_pays = buf->consumed >= buf->len;

	move_to_front(buf);
	if (!buf->data || needed > buf->capacity || !moving_pays) {
		buf->capacity = MAX(needed, buf->capacity + buf->capacity / 2 + 32);
		buf->data = xreallocarray(buf->data, buf->capacity, 1);
		buf->data[buf->len] = '\0';
	}
	return buf->data + buf->len;
}

void buf_commit(struct buf *buf, size_t len)
{
	buf->len += len;
	buf->data[buf->len] = '\0';
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
	char *room = buf_reserve(buf, len);

	if (len)
		memcpy(room, data, len);
	buf_commit(buf, len);
}

void buf_add_byte(struct buf *buf, unsigned char byte)
{
	buf_add(buf, &byte, 1);
}

void buf_add_str(struct buf *buf, const char *text)
{
	buf_add(buf, text, strlen(text));
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	char *text = xvasprintf(format, args);
	va_end(args);
	buf_add_str(buf, text);
	free(text);
}

void buf_consume(struct buf *buf, size_t len)
{
	if (!len)
		return;
	buf->data += len;
	buf->len -= len;
	buf->consumed += len;
	buf->capacity -= len;
	if (!buf->len)
		move_to_front(buf);
}

void buf_truncate(struct buf *buf, size_t len)
{
	if (len >= buf->len)
		return;
	buf->len = len;
	buf->data[len] = '\0';
}

const char *buf_str(const struct buf *buf)
{
	return buf->data ? buf->data : "";
}

char *buf_detach(struct buf *buf)
{
	buf_reserve(buf, 0);
	move_to_front(buf);

	char *text = buf->data;

	*buf = (struct buf){ 0 };
	return text;
}

void buf_release(struct buf *buf)
{
	if (buf->data)
		free(buf->data - buf->consumed);
	*buf = (struct buf){ 0 };
}
