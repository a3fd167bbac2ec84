/* A growing byte buffer that also works as a queue. Needs only libc. Zero is an empty one. */
#ifndef ESQ_UTIL_BUF_H
#define ESQ_UTIL_BUF_H

#include "util/mem.h"

struct buf {
	char *data; /* NULL until first used; then data[len] is NUL */
	size_t len;
	size_t consumed; /* allocated bytes before data */
	size_t capacity; /* allocated bytes from data on */
};

void buf_add(struct buf *buf, const void *data, size_t len);
void buf_add_byte(struct buf *buf, unsigned char byte);
void buf_add_str(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) PRINTF(2, 3);

/* Room for len more bytes. Write into it, then say how many with buf_commit. */
char *buf_reserve(struct buf *buf, size_t len);
void buf_commit(struct buf *buf, size_t len);

/* Drops the first len bytes, in constant time. */
void buf_consume(struct buf *buf, size_t len);
void buf_truncate(struct buf *buf, size_t len);

static inline void buf_swap(struct buf *one, struct buf *other)
{
	struct buf first = *one;

	*one = *other;
	*other = first;
}

/* The content as a string; "" for an unused buffer. */
const char *buf_str(const struct buf *buf);

/* Empties the buffer and returns its content as a string that the caller frees. */
char *buf_detach(struct buf *buf);

void buf_release(struct buf *buf);
#define auto_buf_release buf_release

#endif
