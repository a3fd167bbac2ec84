#include "agent/jobs/kept_output.h"

#define PIECE_SIZE (16 * KIB)

/* So that many tiny pieces count as the memory that they take. */
#define PIECE_OVERHEAD 128

static void begin_piece(struct kept_output *output, bool is_stderr)
{
	struct piece *piece = xmalloc(sizeof(*piece));

	*piece = (struct piece){ .offset = output->end, .is_stderr = is_stderr };
	*(output->last ? &output->last->next : &output->first) = piece;
	output->last = piece;
	output->size += PIECE_OVERHEAD;
}

void kept_output_add(struct kept_output *output, bool is_stderr, const char *data, size_t len)
{
	while (len) {
		if (!output->last || output->last->is_stderr != is_stderr ||
		    output->last->data.len == PIECE_SIZE - 1)
			begin_piece(output, is_stderr);

		/* A buffer keeps a byte for its NUL. */
		size_t part = MIN(len, PIECE_SIZE - 1 - output->last->data.len);

		buf_add(&output->last->data, data, part);
		output->end += part;
		output->size += part;
		data += part;
		len -= part;
	}
}

void kept_output_trim(struct kept_output *output, size_t least)
{
	for (struct piece *piece; (piece = output->first);) {
		size_t rest = output->size - piece->data.len - PIECE_OVERHEAD;

		if (rest < least)
			return;
		output->size = rest;
		output->first = piece->next;
		buf_release(&piece->data);
		free(piece);
	}
	output->last = NULL;
}
