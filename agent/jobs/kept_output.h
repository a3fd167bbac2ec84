/* The latest output of a job, with both streams in the order in which they came. Zero is empty. */
#ifndef ESQ_AGENT_JOBS_KEPT_OUTPUT_H
#define ESQ_AGENT_JOBS_KEPT_OUTPUT_H

#include "util/buf.h"

struct piece {
	struct piece *next;
	uint64_t offset; /* in all the output that there ever was */
	bool is_stderr;
	struct buf data;
};

struct kept_output {
	struct piece *first, *last;
	uint64_t end;
	size_t size; /* what it costs to keep */
};

void kept_output_add(struct kept_output *output, bool is_stderr, const char *data, size_t len);

/* Drops the oldest pieces for as long as `least` remains. With 0, it frees everything. */
void kept_output_trim(struct kept_output *output, size_t least);

static inline uint64_t kept_output_start(const struct kept_output *output)
{
	return output->first ? output->first->offset : output->end;
}

#endif
