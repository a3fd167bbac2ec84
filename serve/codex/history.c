#include "serve/codex/history.h"

#include <string.h>

#include "serve/api/params.h"

void history_drop_oldest(struct history *history)
{
	struct chunk *chunk = history->oldest;

	history->oldest = chunk->next;
	if (!history->oldest)
		history->newest = NULL;
	history->bytes -= chunk->len;
	history->count--;
	history->dropped_seq = chunk->seq;
	free(chunk);
}

void history_add(struct history *history, const struct chunk *head, const char *data)
{
	struct chunk *chunk = xmalloc(sizeof(*chunk) + head->len);

	*chunk = *head;
	chunk->next = NULL;
	memcpy(chunk->data, data, head->len);
	*(history->newest ? &history->newest->next : &history->oldest) = chunk;
	history->newest = chunk;
	history->bytes += chunk->len;
	history->count++;
	while (history->oldest != chunk &&
	       (history->bytes > HISTORY_MAX_BYTES || history->count > HISTORY_MAX_CHUNKS))
		history_drop_oldest(history);
}

void history_release(struct history *history)
{
	while (history->oldest)
		history_drop_oldest(history);
}

void chunk_to_json(cJSON *object, const struct chunk *chunk)
{
	json_add_int(object, "seq", chunk->seq);
	json_add_string(object, "stream", chunk->stream);
	json_add_base64(object, "chunk", chunk->data, chunk->len);
}

int64_t history_to_json(cJSON *array, const struct history *history, int64_t after,
			size_t max_bytes)
{
	int64_t last = 0;
	size_t bytes = 0;

	for (const struct chunk *chunk = history->oldest; chunk; chunk = chunk->next) {
		if (chunk->seq <= after)
			continue;
		if ((bytes += chunk->len) > max_bytes && last)
			break;
		chunk_to_json(json_add_object(array, NULL), chunk);
		last = chunk->seq;
	}
	return last;
}
