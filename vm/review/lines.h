/* The difference between two texts, line by line. */
#ifndef ESQ_VM_REVIEW_LINES_H
#define ESQ_VM_REVIEW_LINES_H

#include "util/buf.h"

struct bytes {
	const char *data;
	size_t len;
};

struct line_counts {
	uint64_t added, removed;
};

/*
 * Appends the hunks of a unified diff. They are the shortest unless a stretch of over a thousand
 * lines differs, which keeps the time in proportion to the texts.
 */
struct line_counts lines_diff(struct buf *out, struct bytes old, struct bytes new);

#endif
