/* The latest output of a process, which process/read returns. Zero is an empty history. */
#ifndef ESQ_SERVE_CODEX_HISTORY_H
#define ESQ_SERVE_CODEX_HISTORY_H

#include "util/json.h"

#define HISTORY_MAX_BYTES MIB
#define HISTORY_MAX_CHUNKS 8192

struct chunk {
	struct chunk *next;
	int64_t seq;
	uint64_t arrival; /* orders the chunks of different processes */
	const char *stream;
	size_t len;
	char data[];
};

struct history {
	struct chunk *oldest, *newest;
	size_t bytes, count;
	int64_t dropped_seq; /* of the last chunk that was dropped, or 0 */
};

/* Copies head and its len bytes of data, and drops what is then over the limits. */
void history_add(struct history *history, const struct chunk *head, const char *data);

void history_drop_oldest(struct history *history);
void history_release(struct history *history);

/* Adds seq, stream and chunk. */
void chunk_to_json(cJSON *object, const struct chunk *chunk);

/* Adds whole chunks after a seq, up to max_bytes but at least one. Returns the last seq, or 0. */
int64_t history_to_json(cJSON *array, const struct history *history, int64_t after,
			size_t max_bytes);

#endif
